/* Named regions for tdtools, in C: region_enter("parse"); ... region_leave(); */
#pragma once
#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE /* With -std=c11 and the like, include this file before any other. */
#endif
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* They are weak, so that all source files share one descriptor. */
__attribute__((weak)) int region_file = -1;
__attribute__((weak)) struct stat region_opened;

__attribute__((constructor)) static void region_open(void)
{
    const char *path = getenv("TDTOOLS_MARKS");
    if (path && region_file < 0) {
        region_file = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
        fstat(region_file, &region_opened);
    }
}

static inline void region_mark(char sign, const char *name)
{
    /* A daemon closes all descriptors, and one of its own files may then have this number. */
    struct stat file;
    if (region_file < 0 || fstat(region_file, &file) != 0
        || file.st_dev != region_opened.st_dev || file.st_ino != region_opened.st_ino)
        return;

    char line[320];
    struct timespec now;
    long tid = syscall(SYS_gettid);
    clock_gettime(CLOCK_MONOTONIC, &now);
    long long ns = now.tv_sec * 1000000000LL + now.tv_nsec;
    int length = snprintf(line, sizeof line, "%lld %ld %c%.255s\n", ns, tid, sign, name);
    (void)!write(region_file, line, length);
}

static inline void region_enter(const char *name) { region_mark('+', name); }
static inline void region_leave(void) { region_mark('-', ""); }
