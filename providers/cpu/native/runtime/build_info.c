#include <string.h>

#include "abi/runtime.h"
#include "kernels/tile.h"

BuildInfo epkit_build_info(void) {
    return (BuildInfo){.lanes = LANES, .tile_rows = TILE_ROWS, .panel_width = PANEL_WIDTH};
}

int epkit_supports(const char *instruction_set) {
#if defined(__x86_64__)
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (!strcmp(instruction_set, "avx2")) return avx2;
    if (!strcmp(instruction_set, "avx512"))
        return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#endif
    return !strcmp(instruction_set, "baseline");
}
