/* Cutting a product's rows into tiles. They are first cut into equal parts, one for each thread if
 * threads share them. Within a part, tiles differ in height by one row at most, since a low one
 * would leave the core idle. */
#pragma once
#include "runtime/run.h"

typedef struct {
    int64_t first_row, first_tile;
    int64_t height, end_of_tall; /* the tiles before that one have this height, and the rest less */
} RowPart;

INLINE int64_t tiles_for(int64_t rows, int64_t parts, int64_t height) {
    return parts * ceil_div(ceil_div(rows, parts), height);
}

/* The part that has `tile`. Every part must have a row for each of its tiles. */
INLINE RowPart part_with(int64_t rows, int64_t parts, int64_t tiles, int64_t tile) {
    const int64_t each = tiles / parts, index = tile / each, first = rows * index / parts;
    const int64_t own = rows * (index + 1) / parts - first, height = ceil_div(own, each);
    return (RowPart){first, index * each, height, index * each + own - each * (height - 1)};
}

/* For a tile of the part, or the one just after it. */
INLINE int64_t first_row_of(const RowPart *part, int64_t tile) {
    return part->first_row + (tile - part->first_tile) * part->height -
           max_of(0, tile - part->end_of_tall);
}
