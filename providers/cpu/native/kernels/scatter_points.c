/* Updates are written in order by one thread, so that of two with one index the later wins. */
#include <string.h>

#include "kernels/combining.h"
#include "kernels/fault.h"
#include "kernels/indices.h"

INLINE Status scatter_fixed(PointsArgs args, Run *run, int64_t row_bytes, bool combines,
                            ElementType type, ReduceKind kind) {
    char *table = at(run, args.table);
    const char *updates = at(run, args.points);
    const void *indices = at(run, args.indices);
    int64_t inner = 0, item = 0, outer = 0;
    for (int64_t point = 0; point < args.outer * args.count * args.inner; point++) {
        int64_t row = outer;
        for (int64_t axis = 0; axis < args.axes; axis++) {
            int64_t index = read_index(indices, args.index_type, point * args.axes + axis);
            int64_t size = args.sizes[axis];
            if (is_out_of_range(index, size))
                return report_fault(run, STATUS_INDEX_OUT_OF_RANGE, index, size);
            row = row * size + (index < 0 ? index + size : index);
        }
        char *target = table + (row * args.inner + inner) * row_bytes;
        const char *update = updates + point * row_bytes;
        if (combines) combine_into(kind, type, target, update, row_bytes / size_of_type(type));
        else memcpy(target, update, (size_t)row_bytes);
        if (++inner < args.inner) continue;
        inner = 0;
        if (++item == args.count) item = 0, outer++;
    }
    return STATUS_OK;
}

/* The most usual case, with all that it can have as a constant. */
INLINE Status scatter_floats(PointsArgs args, Run *run, int64_t axes) {
    args.axes = axes;
    args.index_type = TYPE_INT64;
    return scatter_fixed(args, run, 4, false, 0, 0);
}

Status epkit_scatter_points(const PointsArgs *args, Run *run) {
    const PointsArgs local = local_points(args);
    if (local.row_bytes == 4 && local.axes <= 2 && local.index_type == TYPE_INT64)
        return local.axes == 1 ? scatter_floats(local, run, 1) : scatter_floats(local, run, 2);
    if (local.row_bytes == 4) return scatter_fixed(local, run, 4, false, 0, 0);
    if (local.row_bytes == 8) return scatter_fixed(local, run, 8, false, 0, 0);
    return scatter_fixed(local, run, local.row_bytes, false, 0, 0);
}

INLINE void combine_in_type(ElementType type, PointsArgs args, Run *run, Status *status) {
    const int64_t size = size_of_type(type);
    const ReduceKind kind = (ReduceKind)args.kind;
    if (args.row_bytes == size) *status = scatter_fixed(args, run, size, true, type, kind);
    else *status = scatter_fixed(args, run, args.row_bytes, true, type, kind);
}

Status epkit_combine_points(const PointsArgs *args, Run *run) {
    Status status = STATUS_OK;
    WITH_TYPE((ElementType)args->type, combine_in_type, local_points(args), run, &status)
    return status;
}
