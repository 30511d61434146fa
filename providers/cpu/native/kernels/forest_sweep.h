/* Many rows through small trees. */
#pragma once
#include "abi/forest.h"
#include "runtime/run.h"

/* Scores `count` rows from `first` on, at most one sweep's, exactly as their walks would. */
void sweep_forest(const ForestArgs *args, const Run *run, int64_t first, int64_t count, int thread);
