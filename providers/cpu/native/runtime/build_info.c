#include "abi/runtime.h"
#include "kernels/integer_tile.h"
#include "kernels/tile.h"

BuildInfo epkit_build_info(void) {
    return (BuildInfo){
        .lanes = LANES,
        .tile_rows = TILE_ROWS,
        .panel_width = PANEL_WIDTH,
        .operand_bytes = sizeof(Operand),
        .operand_is_signed = OPERAND_IS_SIGNED,
        .max_taps = MAX_TAPS,
        .marks_hazards = SUMS_PAIRS,
    };
}
