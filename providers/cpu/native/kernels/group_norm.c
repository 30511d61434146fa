/* Each chunk of each channel is measured about its own mean, so a large offset costs no precision.
 * Then the first chunk's place in `moments` gets each channel's centre and factor. */
#include "abi/group_norm.h"

#include "kernels/finish.h"
#include "kernels/row.h"

enum { NEAR_FLOATS = 1024 }; /* written, and then activated while they are near */

typedef struct {
    const GroupNormArgs *args;
    const Run *run;
    const float *input;
    float *output, *moments;
    int64_t chunks;
} GroupNorm;

/* A piece of work: one chunk of all channels if they are last, and else of one channel. */
typedef struct {
    int64_t offset, pixels, channel;
    float *moments;       /* means, and `channels` further on, sums of squared deviations */
    const float *settled; /* centres, and `channels` further on, factors */
} Piece;

static Piece piece_of(const GroupNorm *job, int64_t index) {
    const GroupNormArgs *args = job->args;
    int64_t chunk = index % job->chunks, plane = index / job->chunks, first = chunk * args->chunk;
    int64_t image = args->channels_last ? plane : plane / args->channels;
    int64_t channel = args->channels_last ? 0 : plane % args->channels;
    float *moments = job->moments + image * job->chunks * 2 * args->channels + channel;
    return (Piece){
        .offset = (plane * args->pixels + first) * (args->channels_last ? args->channels : 1),
        .pixels = min_of(args->chunk, args->pixels - first),
        .channel = channel,
        .moments = moments + chunk * 2 * args->channels,
        .settled = moments,
    };
}

static void measure_pixels(const GroupNorm *job, const Piece *piece) {
    const int64_t channels = job->args->channels;
    const float *next = job->input + piece->offset + piece->pixels * channels;
    for (int64_t channel = 0; channel < channels; channel += LANES) {
        const float *x = job->input + piece->offset + channel;
        int64_t count = min_of(LANES, channels - channel);
        Vector first = load_some(x, count), sum = splat(0.0f), squares = sum;
        for (int64_t i = 0; i < piece->pixels; i++)
            sum += load_some(x + i * channels, count) - first;
        Vector mean = first + sum / (float)piece->pixels;
        for (int64_t i = 0; i < piece->pixels; i++) {
            Vector deviation = load_some(x + i * channels, count) - mean;
            squares += deviation * deviation;
            /* The next chunk, in the order in which it lies. */
            __builtin_prefetch(next + channel * piece->pixels + i * LANES, 0, 2);
        }
        store_some(piece->moments + channel, mean, count);
        store_some(piece->moments + channels + channel, squares, count);
    }
}

static void measure_plane(const GroupNorm *job, const Piece *piece) {
    const float *x = job->input + piece->offset;
    float mean = *x + row_sum(x, piece->pixels, *x, false) / (float)piece->pixels;
    piece->moments[0] = mean;
    piece->moments[job->args->channels] = row_sum(x, piece->pixels, mean, true);
}

static void measure_range(const void *context, int64_t begin, int64_t end, int thread) {
    const GroupNorm *job = context;
    (void)thread;
    for (int64_t index = begin; index < end; index++) {
        Piece piece = piece_of(job, index);
        (job->args->channels_last ? measure_pixels : measure_plane)(job, &piece);
    }
}

static void settle_group(const GroupNorm *job, int64_t image, int64_t group) {
    const GroupNormArgs *args = job->args;
    const int64_t channels = args->channels, size = channels / args->groups, first = group * size;
    const float *scale = at(job->run, args->scale);
    float *moments = job->moments + image * job->chunks * 2 * channels;
    double origin = moments[first], sum = 0, squares = 0, count = (double)(size * args->pixels);
    for (int64_t chunk = 0; chunk < job->chunks; chunk++) {
        const float *means = moments + chunk * 2 * channels;
        double pixels = (double)min_of(args->chunk, args->pixels - chunk * args->chunk);
        for (int64_t channel = first; channel < first + size; channel++) {
            double deviation = means[channel] - origin;
            sum += pixels * deviation;
            squares += means[channels + channel] + pixels * deviation * deviation;
        }
    }
    double inverse = 1 / sqrt((squares - sum * sum / count) / count + args->epsilon);
    for (int64_t channel = first; channel < first + size; channel++) {
        moments[channel] = (float)(origin + sum / count);
        moments[channels + channel] = (float)(inverse * scale[channel]);
    }
}

static void settle_range(const void *context, int64_t begin, int64_t end, int thread) {
    const GroupNorm *job = context;
    (void)thread;
    for (int64_t index = begin; index < end; index++)
        settle_group(job, index / job->args->groups, index % job->args->groups);
}

INLINE void write_lanes(const GroupNorm *job, const Piece *piece, const Finish *finish,
                        const float *bias, int64_t channels, int64_t pixel, int64_t channel,
                        int64_t count) {
    const int64_t i = piece->offset + pixel * channels + channel;
    const Vector x = load_some(job->input + i, count) - load_some(piece->settled + channel, count);
    const Vector y = multiply_add(x, load_some(piece->settled + channels + channel, count),
                                  load_some(bias + channel, count));
    __builtin_prefetch(job->input + i + NEAR_FLOATS);
    __builtin_prefetch(job->output + i + NEAR_FLOATS, 1);
    store_some(job->output + i, finish_vector(finish, y, pixel, channel, count), count);
}

static void write_pixels(const GroupNorm *whole, const Piece *chunk) {
    const GroupNorm job = *whole;
    const Piece piece = *chunk;
    const int64_t channels = job.args->channels, step = ceil_div(NEAR_FLOATS, channels);
    const Finish finish = finish_at(job.run, &job.args->epilogue, piece.offset / channels, 0);
    const float *bias = at(job.run, job.args->bias);
    for (int64_t first = 0; first < piece.pixels; first += step) {
        const int64_t end = min_of(first + step, piece.pixels);
        for (int64_t pixel = first; pixel < end; pixel++) {
            int64_t channel = 0;
            for (; channel + LANES <= channels; channel += LANES)
                write_lanes(&job, &piece, &finish, bias, channels, pixel, channel, LANES);
            if (channel < channels)
                write_lanes(&job, &piece, &finish, bias, channels, pixel, channel,
                            channels - channel);
        }
        finish_stored(&finish, job.output + piece.offset + first * channels, 1,
                      (end - first) * channels, 0);
    }
}

static void write_plane(const GroupNorm *job, const Piece *piece) {
    const float *bias = at(job->run, job->args->bias);
    row_affine(job->input + piece->offset, job->output + piece->offset, piece->pixels,
               piece->settled[0], piece->settled[job->args->channels], bias[piece->channel]);
}

static void write_range(const void *context, int64_t begin, int64_t end, int thread) {
    const GroupNorm *job = context;
    (void)thread;
    for (int64_t index = begin; index < end; index++) {
        Piece piece = piece_of(job, index);
        (job->args->channels_last ? write_pixels : write_plane)(job, &piece);
    }
}

Status epkit_group_norm(const GroupNormArgs *args, Run *run) {
    if (!args->images || !args->channels || !args->pixels) return STATUS_OK;
    GroupNorm job = {args,
                     run,
                     at(run, args->input),
                     at(run, args->output),
                     at(run, args->moments),
                     ceil_div(args->pixels, args->chunk)};
    int64_t pieces = args->images * job.chunks * (args->channels_last ? 1 : args->channels);
    double each = 20 + 0.1 * (double)(args->images * args->channels * args->pixels / pieces);
    Status status = run_ranges(run, pieces, each, measure_range, &job);
    if (status != STATUS_OK) return status;
    status = run_ranges(run, args->images * args->groups,
                        20 + 2.0 * (double)(job.chunks * args->channels / args->groups),
                        settle_range, &job);
    return status == STATUS_OK ? run_ranges(run, pieces, each, write_range, &job) : status;
}
