#include <math.h>
#include <string.h>

#include "kernels/fault.h"
#include "kernels/key_table.h"

enum { NANOSECONDS_PER_KEY = 2, BLOCK = 256 };

static const int64_t NAN_BITS = 0x7ff8000000000000;

INLINE int64_t bits_of(double x) {
    int64_t bits;
    x += 0.0; /* -0 becomes 0 */
    memcpy(&bits, &x, sizeof bits);
    return x == x ? bits : NAN_BITS;
}

INLINE int64_t whole_part(double x, int64_t otherwise) {
    return fabs(x) < 0x1p63 ? (int64_t)x : otherwise;
}

INLINE int64_t key_at(const void *data, KeyKind kind, int64_t i, int64_t vacant) {
    switch (kind) {
    case KEY_INT32: return ((const int32_t *)data)[i];
    case KEY_INT64: return ((const int64_t *)data)[i];
    case KEY_FLOAT32: return bits_of(((const float *)data)[i]);
    case KEY_FLOAT64: return bits_of(((const double *)data)[i]);
    case KEY_WHOLE_FLOAT32: return whole_part(((const float *)data)[i], vacant);
    case KEY_WHOLE_FLOAT64: return whole_part(((const double *)data)[i], vacant);
    }
    return vacant;
}

INLINE void find_of_kind(const Run *run, const Keys *keys, KeyKind kind, int64_t first,
                         int64_t count, int64_t *restrict values) {
    const Table table = open_table(run, &keys->table);
    const void *data = at(run, keys->data);
    for (int64_t i = 0; i < count; i++)
        values[i] = value_of(&table, key_at(data, kind, (first + i) * keys->stride, table.vacant));
}

static void find_values(const Run *run, const Keys *keys, int64_t first, int64_t count,
                        int64_t *values) {
    if (keys->kind == KEY_INT64) find_of_kind(run, keys, KEY_INT64, first, count, values);
    else find_of_kind(run, keys, (KeyKind)keys->kind, first, count, values);
}

typedef struct {
    const TranslateArgs *args;
    const Run *run;
} Translation;

static void translate_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Translation *job = context;
    const Keys *keys = &job->args->keys;
    void *output = at(job->run, job->args->output);
    (void)thread;
    if (job->args->value_bytes == 8) {
        find_values(job->run, keys, begin, end - begin, (int64_t *)output + begin);
        return;
    }
    for (int64_t first = begin, values[BLOCK]; first < end; first += BLOCK) {
        int64_t count = min_of(BLOCK, end - first);
        find_values(job->run, keys, first, count, values);
        for (int64_t i = 0; i < count; i++) ((uint32_t *)output)[first + i] = (uint32_t)values[i];
    }
}

Status epkit_translate(const TranslateArgs *args, Run *run) {
    Translation job = {args, run};
    return run_ranges(run, args->keys.count, NANOSECONDS_PER_KEY, translate_range, &job);
}

typedef struct {
    const MarkCategoriesArgs *args;
    const Run *run;
    _Atomic bool *has_unknown;
} Marking;

static void mark_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Marking *job = context;
    const int64_t width = job->args->width;
    bool has_unknown = false;
    (void)thread;
    for (int64_t first = begin, columns[BLOCK]; first < end; first += BLOCK) {
        int64_t count = min_of(BLOCK, end - first);
        float *rows = (float *)at(job->run, job->args->output) + first * width;
        find_values(job->run, &job->args->keys, first, count, columns);
        memset(rows, 0, (size_t)(count * width) * sizeof *rows);
        for (int64_t i = 0; i < count; i++) {
            if (columns[i] >= 0) rows[i * width + columns[i]] = 1;
            else has_unknown = true;
        }
    }
    if (has_unknown) *job->has_unknown = true;
}

static int64_t first_unknown(const Run *run, const Keys *keys) {
    const Table table = open_table(run, &keys->table);
    for (int64_t i = 0; i < keys->count; i++) {
        int64_t key =
            key_at(at(run, keys->data), (KeyKind)keys->kind, i * keys->stride, table.vacant);
        if (value_of(&table, key) < 0) return key;
    }
    return table.vacant;
}

Status epkit_mark_categories(const MarkCategoriesArgs *args, Run *run) {
    _Atomic bool has_unknown = false;
    Marking job = {args, run, &has_unknown};
    double nanoseconds = NANOSECONDS_PER_KEY + 0.1 * (double)args->width;
    Status status = run_ranges(run, args->keys.count, nanoseconds, mark_range, &job);
    if (status != STATUS_OK || !has_unknown || args->if_unknown == STATUS_OK) return status;
    return report_fault(run, (Status)args->if_unknown, first_unknown(run, &args->keys), 0);
}
