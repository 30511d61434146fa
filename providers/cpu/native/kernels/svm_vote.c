/* Probabilities come from the second method of Wu, Lin and Weng, as in the reference operator:
 * minimize p'Qp over the p that sum to 1, and stop where libsvm does. */
#include <math.h>
#include <string.h>

#include "abi/points.h"
#include "runtime/run.h"

enum { MOST_SWEEPS = 100 };
static const double LEAST_PROBABILITY = 1e-7, TOLERANCE = 0.005;

typedef struct {
    const SvmVoteArgs *args;
    const Run *run;
} Election;

typedef struct {
    int64_t classes;
    double *q, *p, *gradient; /* the gradient is Qp */
} Coupling;

static int64_t winner_of(const float *decisions, int64_t classes, double *votes) {
    int64_t winner = 0;
    for (int64_t i = 0; i < classes; i++) votes[i] = 0;
    for (int64_t first = 0; first < classes; first++)
        for (int64_t second = first + 1; second < classes; second++)
            votes[*decisions++ > 0 ? first : second] += 1;
    for (int64_t i = 1; i < classes; i++) winner = votes[i] > votes[winner] ? i : winner;
    return winner;
}

/* False if a pair's probability is NaN. */
static bool set_problem(const Election *job, const float *decisions, Coupling on) {
    const float *slopes = at(job->run, job->args->slopes),
                *offsets = at(job->run, job->args->offsets);
    const int64_t n = on.classes;
    memset(on.q, 0, (size_t)(n * n) * sizeof *on.q);
    for (int64_t first = 0, pair = 0; first < n; first++) {
        for (int64_t second = first + 1; second < n; second++, pair++) {
            double wins = 1 / (1 + exp((double)decisions[pair] * slopes[pair] + offsets[pair]));
            if (wins != wins) return false;
            if (wins < LEAST_PROBABILITY) wins = LEAST_PROBABILITY;
            if (wins > 1 - LEAST_PROBABILITY) wins = 1 - LEAST_PROBABILITY;
            on.q[first * n + second] = on.q[second * n + first] = -wins * (1 - wins);
            on.q[first * n + first] += (1 - wins) * (1 - wins);
            on.q[second * n + second] += wins * wins;
        }
    }
    return true;
}

INLINE double dot(const double *a, const double *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) sum += a[i] * b[i];
    return sum;
}

/* It also computes the gradient. */
static bool is_settled(Coupling on) {
    const int64_t n = on.classes;
    for (int64_t i = 0; i < n; i++) on.gradient[i] = dot(on.q + i * n, on.p, n);
    double mean = dot(on.p, on.gradient, n);
    for (int64_t i = 0; i < n; i++)
        if (fabs(on.gradient[i] - mean) >= TOLERANCE / (double)n) return false;
    return true;
}

static void sweep(Coupling on) {
    const int64_t n = on.classes;
    for (int64_t i = 0; i < n; i++) {
        double step = (dot(on.p, on.gradient, n) - on.gradient[i]) / on.q[i * n + i];
        double share = 1 / (1 + step);
        on.p[i] += step;
        for (int64_t j = 0; j < n; j++) {
            on.p[j] *= share;
            on.gradient[j] = (on.gradient[j] + step * on.q[i * n + j]) * share;
        }
    }
}

static void couple(const Election *job, const float *decisions, Coupling on, float *probabilities) {
    const int64_t n = on.classes;
    bool is_sound = set_problem(job, decisions, on);
    for (int64_t i = 0; i < n; i++) on.p[i] = is_sound ? 1 / (double)n : NAN;
    for (int64_t left = max_of(MOST_SWEEPS, n); is_sound && left && !is_settled(on); left--)
        sweep(on);
    for (int64_t i = 0; i < n; i++) probabilities[i] = (float)on.p[i];
}

static void vote_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Election *job = context;
    const SvmVoteArgs *args = job->args;
    const int64_t n = args->classes, pairs = n * (n - 1) / 2;
    double *work = scratch_of(job->run, args->work, thread);
    Coupling coupling = {.classes = n, .p = work, .gradient = work + n, .q = work + 2 * n};
    int64_t *winners = at(job->run, args->winners);
    for (int64_t row = begin; row < end; row++) {
        const float *decisions = (const float *)at(job->run, args->decisions) + row * pairs;
        winners[row] = winner_of(decisions, n, work);
        if (is_present(args->probabilities))
            couple(job, decisions, coupling, (float *)at(job->run, args->probabilities) + row * n);
    }
}

Status epkit_svm_vote(const SvmVoteArgs *args, Run *run) {
    Election job = {args, run};
    double cells = (double)(args->classes * args->classes);
    return run_ranges(run, args->rows, cells * (is_present(args->probabilities) ? 15 : 1),
                      vote_range, &job);
}
