# make profile    the bottleneck and its lines, in profile.html
# make baseline   saves five runs, to compare with later
# make check      fails if the program is now more than 3% slower than its baseline
PROGRAM ?= slow
CFLAGS ?= -O2 -g

# With pipefail, a failure anywhere in a pipeline fails its target.
SHELL := bash
.SHELLFLAGS := -o pipefail -c

.PHONY: profile baseline check

profile: $(PROGRAM)
	tddrill -o profile.html -- ./$<

baseline: $(PROGRAM)
	tdstat -r5 -o baseline.jsonl -- ./$<

check: $(PROGRAM)
	tdstat -r5 --baseline baseline.jsonl --fail-if-slower 3 --format text -- ./$<
