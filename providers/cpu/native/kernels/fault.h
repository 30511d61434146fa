/* Telling Python what was wrong with the data. */
#pragma once
#include "runtime/run.h"

INLINE Status report_fault(Run *run, Status status, int64_t found, int64_t limit) {
    run->fault[0] = found;
    run->fault[1] = limit;
    return status;
}
