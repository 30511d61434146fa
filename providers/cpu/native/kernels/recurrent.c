#include "abi/recurrent.h"

#include "kernels/tile.h"
#include "kernels/unary.h"
#include "simd/functions.h"

enum { MAX_GATES = 4 };

/* One pass over all units. A task is one direction, one vector of units and one tile of rows. */
typedef struct {
    const RecurrentArgs *args;
    const Run *run;
    int64_t gates, slices, tiles, step;
    int64_t first_direction, directions;
    const float *before; /* the state that the step starts from */
    const float *factor; /* what the weights multiply: that state, or it with the reset applied */
    float *after;
    bool only_resets; /* the first of two passes, which writes the reset state as `after` */
} Pass;

/* One row's vector of units. */
typedef struct {
    const float *inputs, *recalled; /* for each gate: `units` and LANES apart */
    const float *bias, *peepholes;
    float *memory;
    Vector state;
    int64_t count;
    bool is_custom;
} Cell;

INLINE Vector input_of(const Pass *pass, const Cell *cell, int gate) {
    return load_some(cell->inputs + gate * pass->args->units, cell->count);
}

INLINE Vector gate_of(const Pass *pass, const Cell *cell, int gate) {
    return input_of(pass, cell, gate) + load(cell->recalled + gate * LANES);
}

/* The specification's f, g and h. An RNN's only activation is that of its candidate. */
typedef enum { FOR_GATES, FOR_CANDIDATE, FOR_OUTPUT } Role;

INLINE Vector activated(const Pass *pass, const Cell *cell, Role role, Vector x) {
    if (!cell->is_custom) return role == FOR_GATES ? sigmoid(x) : hyperbolic_tangent(x);
    float lanes[LANES], clip = (float)pass->args->clip;
    store(lanes, role == FOR_OUTPUT ? x : clamp(x, -clip, clip));
    apply_unary(&pass->args->activations[role], lanes, lanes, 1, LANES, 0);
    return load(lanes);
}

INLINE Vector opening(const Pass *pass, const Cell *cell, int gate, Vector memory) {
    Vector x = gate_of(pass, cell, gate);
    if (cell->peepholes)
        x += load_some(cell->peepholes + gate * pass->args->units, cell->count) * memory;
    return activated(pass, cell, FOR_GATES, x);
}

INLINE Vector advance_lstm(const Pass *pass, const Cell *cell) {
    Vector memory = load_some(cell->memory, cell->count);
    Vector admits = opening(pass, cell, 0, memory);
    bool is_coupled = cell->is_custom && pass->args->forgets_as_it_admits;
    memory *= is_coupled ? 1.0f - admits : opening(pass, cell, 2, memory);
    memory += admits * activated(pass, cell, FOR_CANDIDATE, gate_of(pass, cell, 3));
    store_some(cell->memory, memory, cell->count);
    return opening(pass, cell, 1, memory) * activated(pass, cell, FOR_OUTPUT, memory);
}

INLINE Vector advance_gru(const Pass *pass, const Cell *cell) {
    Vector recalled = load(cell->recalled + 2 * LANES) + load_some(cell->bias, cell->count);
    Vector update = activated(pass, cell, FOR_GATES, gate_of(pass, cell, 0));
    Vector candidate = input_of(pass, cell, 2) +
                       activated(pass, cell, FOR_GATES, gate_of(pass, cell, 1)) * recalled;
    return (1.0f - update) * activated(pass, cell, FOR_CANDIDATE, candidate) + update * cell->state;
}

/* The first pass leaves the update gate in `memory`, for the second. */
INLINE Vector advance_gru_reset_first(const Pass *pass, const Cell *cell) {
    if (pass->only_resets) {
        store_some(cell->memory, activated(pass, cell, FOR_GATES, gate_of(pass, cell, 0)),
                   cell->count);
        return activated(pass, cell, FOR_GATES, gate_of(pass, cell, 1)) * cell->state;
    }
    Vector update = load_some(cell->memory, cell->count);
    Vector candidate = gate_of(pass, cell, 2) + load_some(cell->bias, cell->count);
    return (1.0f - update) * activated(pass, cell, FOR_CANDIDATE, candidate) + update * cell->state;
}

INLINE Vector advance(const Pass *pass, const Cell *cell) {
    switch (pass->args->kind) {
    case CELL_LSTM: return advance_lstm(pass, cell);
    case CELL_GRU: return advance_gru(pass, cell);
    case CELL_GRU_RESET_FIRST: return advance_gru_reset_first(pass, cell);
    default: return activated(pass, cell, FOR_CANDIDATE, gate_of(pass, cell, 0));
    }
}

static int64_t length_of(const RecurrentArgs *args, const Run *run, int64_t row) {
    return is_present(args->lengths) ? ((const int32_t *)at(run, args->lengths))[row] : args->steps;
}

/* Where one row's vector of units lies at this step. */
typedef struct {
    int64_t time;
    const float *inputs;
    float *sequence; /* or null */
} Place;

INLINE Place place_of(const Pass *pass, int64_t direction, int64_t row, int64_t unit) {
    const RecurrentArgs *args = pass->args;
    bool is_backward = args->last_is_backward && direction == args->directions - 1;
    int64_t time = is_backward ? args->steps - 1 - pass->step : pass->step;
    int64_t input_row = (direction * args->steps + time) * args->rows + row;
    int64_t output_row = (time * args->rows + row) * args->directions + direction;
    return (Place){
        time,
        optional_floats(pass->run, args->inputs, input_row * pass->gates * args->units + unit),
        (float *)optional_floats(pass->run, args->sequence, output_row * args->units + unit),
    };
}

/* These lines are far apart and seldom near, and there is time to get them while multiplying. */
INLINE void prefetch_place(const Pass *pass, Place place) {
    for (int64_t gate = 0; gate < pass->gates; gate++)
        __builtin_prefetch(place.inputs + gate * pass->args->units);
    if (place.sequence) prefetch_to_write(place.sequence, 1);
}

/* Past its length, a row keeps its state and gives zeros. */
INLINE void advance_row(const Pass *pass, int64_t direction, int64_t row, int64_t unit,
                        const float *recalled, bool is_custom) {
    const RecurrentArgs *args = pass->args;
    const Place place = place_of(pass, direction, row, unit);
    int64_t offset = (direction * args->rows + row) * args->units + unit;
    int64_t count = min_of(LANES, args->units - unit);
    Cell cell = {
        .inputs = place.inputs,
        .recalled = recalled,
        .bias = optional_floats(pass->run, args->bias, direction * args->units + unit),
        .memory = (float *)at(pass->run, args->memory) + offset,
        .state = load_some(pass->before + offset, count),
        .count = count,
        .is_custom = is_custom,
        .peepholes = is_custom ? optional_floats(pass->run, args->peepholes,
                                                 3 * direction * args->units + unit)
                               : NULL,
    };
    bool is_active = place.time < length_of(args, pass->run, row);
    Vector state = is_active ? advance(pass, &cell) : cell.state;
    store_some(pass->after + offset, state, count);
    if (place.sequence) store_some(place.sequence, is_active ? state : splat(0.0f), count);
}

static void advance_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Pass *pass = context;
    const RecurrentArgs *args = pass->args;
    const float *weights = at(pass->run, args->weights);
    int64_t width = pass->gates * LANES;
    float recalled[TILE_ROWS * MAX_GATES * LANES];
    (void)thread;
    for (int64_t task = begin; task < end; task++) {
        int64_t slice = pass->first_direction * pass->slices + task / pass->tiles;
        int64_t direction = slice / pass->slices;
        int64_t first = task % pass->tiles * TILE_ROWS;
        int height = (int)min_of(TILE_ROWS, args->rows - first);
        int64_t unit = slice % pass->slices * LANES;
        for (int r = 0; r < height; r++)
            prefetch_place(pass, place_of(pass, direction, first + r, unit));
        multiply_rows(pass->factor + (direction * args->rows + first) * args->units, args->units,
                      height, weights + slice * args->units * width, args->units, width, recalled,
                      width);
        for (int r = 0; r < height; r++)
            if (args->is_custom)
                advance_row(pass, direction, first + r, unit, recalled + r * width, true);
            else advance_row(pass, direction, first + r, unit, recalled + r * width, false);
    }
}

static double task_nanoseconds(const RecurrentArgs *args) {
    double height = (double)min_of(args->rows, TILE_ROWS);
    return (double)args->units * (1 + 0.4 * height) + 40 * height;
}

static Status run_pass(Pass *pass, Run *run, const float *factor, float *after) {
    pass->factor = factor;
    pass->after = after;
    return run_ranges(run, pass->directions * pass->slices * pass->tiles,
                      task_nanoseconds(pass->args), advance_range, pass);
}

/* The state goes back and forth between its own place and the first of the spare ones. */
static Status run_steps(Pass pass, Run *run) {
    const RecurrentArgs *args = pass.args;
    float *state = at(run, args->state), *spare = at(run, args->spare);
    float *reset = spare + args->directions * args->rows * args->units;
    Status status = STATUS_OK;
    for (pass.before = state; pass.step < args->steps && status == STATUS_OK; pass.step++) {
        bool resets_first = pass.only_resets = args->kind == CELL_GRU_RESET_FIRST;
        if (resets_first) run_pass(&pass, run, pass.before, reset);
        pass.only_resets = false;
        status = run_pass(&pass, run, resets_first ? reset : pass.before,
                          pass.before == state ? spare : state);
        pass.before = pass.after;
    }
    return status;
}

/* With a direction each, two threads need not meet at every step. */
static void run_direction(const void *context, int64_t direction, int thread) {
    Pass pass = *(const Pass *)context;
    Run alone = *pass.run;
    (void)thread;
    alone.threads = 1;
    pass.first_direction = direction;
    pass.directions = 1;
    run_steps(pass, &alone);
}

static Status check_lengths(const RecurrentArgs *args, Run *run) {
    for (int64_t row = 0; row < args->rows; row++) {
        run->fault[0] = length_of(args, run, row);
        run->fault[1] = args->steps;
        if (run->fault[0] < 0 || run->fault[0] > args->steps) return STATUS_LENGTH_OUT_OF_RANGE;
    }
    return STATUS_OK;
}

static void clear_empty_rows(const RecurrentArgs *args, const Run *run, float *states) {
    for (int64_t i = 0; i < args->directions * args->rows; i++) {
        if (!length_of(args, run, i % args->rows))
            memset(states + i * args->units, 0, (size_t)args->units * sizeof(float));
    }
}

Status epkit_recurrent(const RecurrentArgs *args, Run *run) {
    int64_t size = args->directions * args->rows * args->units;
    float *state = at(run, args->state);
    Pass pass = {
        .args = args,
        .run = run,
        .gates = args->kind == CELL_LSTM  ? 4
                 : args->kind == CELL_RNN ? 1
                                          : 3,
        .slices = ceil_div(args->units, LANES),
        .tiles = ceil_div(args->rows, TILE_ROWS),
        .directions = args->directions,
    };
    double step = (double)(args->directions * pass.slices * pass.tiles) * task_nanoseconds(args);
    Status status = check_lengths(args, run);
    if (status != STATUS_OK) return status;
    if (args->directions == 2 && threads_for(run, step) <= 2)
        status =
            run_tasks(run, threads_for(run, step * (double)args->steps), 2, run_direction, &pass);
    else status = run_steps(pass, run);
    if (args->steps % 2) memcpy(state, at(run, args->spare), (size_t)size * sizeof(float));
    clear_empty_rows(args, run, state);
    clear_empty_rows(args, run, at(run, args->memory));
    return status;
}
