/* Updates are written in order by one thread, so that of two with one index the later wins. */
#include <string.h>

#include "kernels/fault.h"
#include "kernels/indices.h"

INLINE void write_row(char *restrict target, const char *restrict update, int64_t bytes,
                      bool adds) {
    if (!adds) memcpy(target, update, (size_t)bytes);
    for (int64_t i = 0; adds && i < bytes / (int64_t)sizeof(float); i++)
        ((float *)target)[i] += ((const float *)update)[i];
}

INLINE Status scatter_fixed(PointsArgs args, Run *run, int64_t row_bytes, bool adds) {
    char *table = at(run, args.table);
    const char *updates = at(run, args.points);
    const void *indices = at(run, args.indices);
    int64_t inner = 0, item = 0, outer = 0;
    for (int64_t point = 0; point < args.outer * args.count * args.inner; point++) {
        int64_t row = outer;
        for (int64_t axis = 0; axis < args.axes; axis++) {
            int64_t index = read_integer(indices, args.index_type, point * args.axes + axis);
            int64_t size = args.sizes[axis];
            if (index < -size || index >= size)
                return report_fault(run, STATUS_INDEX_OUT_OF_RANGE, index, size);
            row = row * size + (index < 0 ? index + size : index);
        }
        write_row(table + (row * args.inner + inner) * row_bytes, updates + point * row_bytes,
                  row_bytes, adds);
        if (++inner < args.inner) continue;
        inner = 0;
        if (++item == args.count) item = 0, outer++;
    }
    return STATUS_OK;
}

Status epkit_scatter_points(const PointsArgs *args, Run *run) {
    if (args->row_bytes == 4) return scatter_fixed(local_points(args), run, 4, false);
    return scatter_fixed(local_points(args), run, args->row_bytes, false);
}

Status epkit_add_to_points(const PointsArgs *args, Run *run) {
    if (args->row_bytes == 4) return scatter_fixed(local_points(args), run, 4, true);
    return scatter_fixed(local_points(args), run, args->row_bytes, true);
}
