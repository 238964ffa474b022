# make profile    the bottleneck and its lines, in profile.html
# make baseline   keeps the program as it is now, to compare with later
# make check      runs both in turns, and fails if the program is now more than 3% slower
PROGRAM ?= slow
CFLAGS ?= -O2 -g

# With pipefail, a failure anywhere in a pipeline fails its target.
SHELL := bash
.SHELLFLAGS := -o pipefail -c

.PHONY: profile baseline check

profile: $(PROGRAM)
	tddrill -o profile.html -- ./$<

baseline: $(PROGRAM)
	cp $< baseline.bin

check: $(PROGRAM)
	tdstat --against ./baseline.bin --fail-if-slower 3 --format text -- ./$<
