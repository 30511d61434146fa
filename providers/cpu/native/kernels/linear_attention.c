/* The columns of a state are independent, so a task takes a few of them through all the tokens. */
#include "abi/linear_attention.h"

#include "simd/vector.h"

enum { VECTORS = 4, COLUMNS = VECTORS * LANES };

typedef struct {
    Vector v[VECTORS];
} Row;

typedef struct {
    const LinearAttentionArgs *args;
    const Run *run;
    int64_t bands;
} Attending;

/* What one token gives one head. */
typedef struct {
    const float *key, *gates;
    int64_t gate_step, size;
} Token;

INLINE int64_t lanes_of(int64_t width, int v) {
    return min_of(LANES, max_of(width - v * LANES, 0));
}

INLINE Row load_row(const float *source, int64_t width) {
    Row row;
#pragma GCC unroll 4
    for (int v = 0; v < VECTORS; v++) row.v[v] = load_some(source + v * LANES, lanes_of(width, v));
    return row;
}

INLINE void store_row(float *target, Row row, float scale, int64_t width) {
#pragma GCC unroll 4
    for (int v = 0; v < VECTORS; v++)
        store_some(target + v * LANES, row.v[v] * scale, lanes_of(width, v));
}

/* The sum of the state's rows, each times its factor and its gate. */
INLINE Row weighed(const Row *state, const float *factors, const float *gates, int64_t gate_step,
                   int64_t size) {
    Row sum = {0};
    for (int64_t k = 0; k < size; k++) {
        const Vector factor = splat(gates ? factors[k] * gates[k * gate_step] : factors[k]);
#pragma GCC unroll 4
        for (int v = 0; v < VECTORS; v++) sum.v[v] = multiply_add(factor, state[k].v[v], sum.v[v]);
    }
    return sum;
}

/* Updates the state, and on the way weighs it by a query. */
INLINE Row advanced(Row *state, Token token, Row update, const float *query) {
    Row sum = {0};
    for (int64_t k = 0; k < token.size; k++) {
        const Vector key = splat(token.key[k]), factor = splat(query[k]);
        const float gate = token.gates[k * token.gate_step];
#pragma GCC unroll 4
        for (int v = 0; v < VECTORS; v++) {
            state[k].v[v] = multiply_add(key, update.v[v], state[k].v[v] * gate);
            sum.v[v] = multiply_add(factor, state[k].v[v], sum.v[v]);
        }
    }
    return sum;
}

/* `place` counts the tokens of all items. */
static void take_token(const Attending *job, Row *state, int64_t place, int64_t head,
                       int64_t column) {
    static const float open = 1;
    const LinearAttentionArgs *args = job->args;
    const Run *run = job->run;
    const int64_t size = args->key_size, width = args->value_size - column;
    const int64_t key_head = place * args->key_heads + head * args->key_heads / args->heads;
    const int64_t query_head = place * args->query_heads + head * args->query_heads / args->heads;
    const int64_t queries = max_of(args->query_heads / args->heads, 1),
                  own = place * args->heads + head;
    const float *query = optional_floats(run, args->query, query_head * size);
    const float *gates = optional_floats(run, args->gates, own * (args->gate_width / args->heads));
    const float *rate = optional_floats(run, args->rates, args->rate_width > 1 ? own : place);
    float *output = (float *)at(run, args->output) + own * queries * args->value_size + column;
    const Token token = {optional_floats(run, args->key, key_head * size), gates ? gates : &open,
                         args->gate_width > args->heads, size};
    Row update =
        load_row(optional_floats(run, args->value, own * args->value_size + column), width);
    if (rate) {
        const Row recalled = weighed(state, token.key, token.gates, token.gate_step, size);
        for (int v = 0; v < VECTORS; v++) update.v[v] = (update.v[v] - recalled.v[v]) * *rate;
    }
    store_row(output, advanced(state, token, update, query), (float)args->scale, width);
    for (int64_t q = 1; q < queries; q++)
        store_row(output + q * args->value_size, weighed(state, query + q * size, NULL, 0, size),
                  (float)args->scale, width);
}

static void attend_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Attending *job = context;
    const LinearAttentionArgs *args = job->args;
    Row *state = scratch_of(job->run, args->scratch, thread);
    for (int64_t index = begin; index < end; index++) {
        const int64_t matrix = index / job->bands, column = index % job->bands * COLUMNS;
        const int64_t pitch = args->value_size, start = matrix * args->key_size * pitch + column;
        const float *past = optional_floats(job->run, args->past, start);
        float *present = (float *)at(job->run, args->present) + start;
        for (int64_t k = 0; k < args->key_size; k++)
            state[k] = past ? load_row(past + k * pitch, pitch - column) : (Row){0};
        for (int64_t t = 0; t < args->tokens; t++)
            take_token(job, state, matrix / args->heads * args->tokens + t, matrix % args->heads,
                       column);
        for (int64_t k = 0; k < args->key_size; k++)
            store_row(present + k * pitch, state[k], 1, pitch - column);
    }
}

Status epkit_linear_attention(const LinearAttentionArgs *args, Run *run) {
    Attending job = {args, run, ceil_div(args->value_size, COLUMNS)};
    return run_ranges(run, args->items * args->heads * job.bands,
                      (double)((args->tokens + 2) * (20 + 2 * args->key_size)), attend_range, &job);
}
