// Named regions for tdtools, in C++: `Region region("parse");` lasts to the end of its scope.
#pragma once
#include "region.h"

struct Region {
    explicit Region(const char *name) { region_enter(name); }
    ~Region() { region_leave(); }
    Region(const Region &) = delete;
    Region &operator=(const Region &) = delete;
};
