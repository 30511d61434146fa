/* Non-maximum suppression. A heap orders only as many candidates as are looked at. */
#include "abi/detection.h"
#include "kernels/heap.h"

enum { LOW = 0, HIGH = 2, AREA = 4, BOX_NUMBERS = 5 };

typedef struct {
    const SuppressArgs *args;
    const Run *run;
} Suppression;

/* The chosen boxes, with a row of `pitch` floats for each of their numbers. */
typedef struct {
    float *rows;
    int64_t pitch, count;
} Chosen;

/* Lists the boxes whose scores pass, as entries of which the least is the best. */
static int64_t list_candidates(const float *scores, int64_t boxes, const float *least,
                               int64_t *entries) {
    int64_t count = 0;
    for (int64_t i = 0; i < boxes; i += LANES) {
        Ints passes = first_lanes(min_of(LANES, boxes - i));
        Vector x = load_some(scores + i, min_of(LANES, boxes - i));
        if (least) passes &= x > *least;
        if (!any_lane(passes)) continue;
        Ints ranks = ranks_of(-x, false); /* negated, so that NaN comes last */
        for (uint32_t lanes = lane_bits(passes); lanes; lanes &= lanes - 1) {
            int lane = __builtin_ctz(lanes);
            entries[count++] = ~entry_of(ranks[lane], i + lane);
        }
    }
    return count;
}

static void measure_box(const float given[4], bool is_centred, float box[BOX_NUMBERS]) {
    for (int axis = 0; axis < 2; axis++) {
        float a = given[axis], b = given[2 + axis];
        float first = is_centred ? a - b / 2 : a, second = is_centred ? a + b / 2 : b;
        box[LOW + axis] = first < second ? first : second;
        box[HIGH + axis] = first < second ? second : first;
    }
    box[AREA] = (box[HIGH] - box[LOW]) * (box[HIGH + 1] - box[LOW + 1]);
}

/* A box with a NaN has that for its area too, and so overlaps nothing. */
static bool overlaps(const Chosen *chosen, const float box[BOX_NUMBERS], float tolerated) {
    for (int64_t i = 0; i < chosen->count; i += LANES) {
        const int64_t count = min_of(LANES, chosen->count - i);
        Vector others[BOX_NUMBERS], shared = splat(1.0f);
        for (int row = 0; row < BOX_NUMBERS; row++)
            others[row] = load_some(chosen->rows + row * chosen->pitch + i, count);
        for (int axis = 0; axis < 2; axis++) {
            Vector high = at_most(splat(box[HIGH + axis]), others[HIGH + axis]);
            Vector low = at_least(splat(box[LOW + axis]), others[LOW + axis]);
            shared *= at_least(high - low, splat(0.0f));
        }
        Ints too_much = shared / (box[AREA] + others[AREA] - shared) > tolerated;
        if (any_lane(too_much & first_lanes(count))) return true;
    }
    return false;
}

static void suppress_group(const void *context, int64_t group, int thread) {
    const Suppression *job = context;
    const SuppressArgs *args = job->args;
    const Run *run = job->run;
    const float *corners =
        optional_floats(run, args->corners, group / args->classes * args->boxes * 4);
    const float *tolerated = optional_floats(run, args->tolerated, 0);
    const int64_t most = *(const int64_t *)at(run, args->most);
    int64_t *numbers = (int64_t *)at(run, args->chosen) + group * args->boxes;
    int64_t *heap = scratch_of(run, args->scratch, thread);
    Chosen chosen = {.rows = (float *)(heap + args->boxes), .pitch = args->boxes};
    int64_t left = list_candidates(optional_floats(run, args->scores, group * args->boxes),
                                   args->boxes, optional_floats(run, args->least_score, 0), heap);
    make_heap(heap, left);
    while (left-- && chosen.count < most && !is_cancelled(run)) {
        int64_t number = position_in(~heap[0]);
        float box[BOX_NUMBERS];
        sink(heap, left, 0, heap[left]);
        measure_box(corners + 4 * number, args->is_centred, box);
        if (overlaps(&chosen, box, tolerated ? *tolerated : 0.0f)) continue;
        for (int row = 0; row < BOX_NUMBERS; row++)
            chosen.rows[row * chosen.pitch + chosen.count] = box[row];
        numbers[chosen.count++] = number;
    }
    ((int64_t *)at(run, args->counts))[group] = chosen.count;
}

Status epkit_suppress(const SuppressArgs *args, Run *run) {
    Suppression job = {args, run};
    int64_t groups = args->images * args->classes;
    return run_tasks(run, threads_for(run, (double)(groups * args->boxes)), groups, suppress_group,
                     &job);
}
