/* RoiAlign. */
#include <math.h>

#include "abi/detection.h"
#include "simd/vector.h"

typedef struct {
    const AlignRegionsArgs *args;
    const Run *run;
} Alignment;

/* The samples of one bin along one axis. Those from `begin` up to `end` may touch the image. */
typedef struct {
    double start, step;   /* of the region, and from bin to bin */
    double count, before; /* in this bin, and in those before it */
    double begin, end;
    int64_t size;
} Samples;

/* The pixels on both sides of a sample, and the second one's share. */
typedef struct {
    int64_t pixel[2];
    float share;
} Neighbors;

INLINE double position_of(const Samples *samples, double index) {
    return samples->start + samples->step * ((samples->before + index + 0.5) / samples->count);
}

static Samples samples_of(const AlignRegionsArgs *args, const float *corners, int axis,
                          int64_t bin) {
    const float scale = (float)args->scale, shift = args->is_shifted ? 0.5f : 0.0f;
    float start = corners[1 - axis] * scale - shift;
    float extent = corners[3 - axis] * scale - shift - start;
    float step = (args->is_shifted ? extent : fmaxf(extent, 1)) / (float)args->bins[axis];
    double count = args->samples ? (double)args->samples : ceilf(step), spacing = step / count;
    Samples samples = {start, step, count, count * (double)bin, 0, count, args->sizes[axis]};
    if (spacing > 0) { /* a vast region must cost no more than the image does */
        samples.begin = fmax(0, floor((-1 - position_of(&samples, 0)) / spacing));
        samples.end = fmin(count, samples.begin + ceil((double)(samples.size + 1) / spacing) + 2);
    }
    return samples;
}

/* Up to one pixel outside the axis, its edge is repeated. Further out, a sample is zero. */
INLINE bool find_neighbors(const Samples *samples, int64_t index, Neighbors *found) {
    double position = position_of(samples, samples->begin + (double)index);
    const int64_t last = samples->size - 1;
    if (!(position >= -1 && position <= (double)samples->size)) return false;
    position = position<0 ? 0 : position>(double) last ? (double)last : position;
    int64_t pixel = (int64_t)position;
    *found = (Neighbors){{pixel, min_of(pixel + 1, last)}, (float)(position - (double)pixel)};
    return true;
}

static void add_sample(const AlignRegionsArgs *args, const float *image, Neighbors y, Neighbors x,
                       float weight, float *sums) {
    const int64_t channels = args->channels;
    const float *pixels[4];
    float shares[4];
    for (int corner = 0; corner < 4; corner++) {
        int down = corner / 2, across = corner % 2;
        pixels[corner] = image + (y.pixel[down] * args->sizes[1] + x.pixel[across]) * channels;
        shares[corner] = weight * (down ? y.share : 1 - y.share) * (across ? x.share : 1 - x.share);
    }
    for (int64_t channel = 0; channel < channels; channel += LANES) {
        int64_t count = min_of(LANES, channels - channel);
        Vector sum = load_some(sums + channel, count);
        for (int corner = 0; corner < 4; corner++)
            sum = multiply_add(load_some(pixels[corner] + channel, count), splat(shares[corner]),
                               sum);
        store_some(sums + channel, sum, count);
    }
}

static void average_bin(const AlignRegionsArgs *args, const float *image, Samples down,
                        Samples across, float *sums) {
    const float weight = (float)(1 / (down.count * across.count));
    Neighbors y, x;
    memset(sums, 0, (size_t)args->channels * sizeof(float));
    for (int64_t i = 0; (double)i < down.end - down.begin; i++) {
        if (!find_neighbors(&down, i, &y)) continue;
        for (int64_t j = 0; (double)j < across.end - across.begin; j++)
            if (find_neighbors(&across, j, &x)) add_sample(args, image, y, x, weight, sums);
    }
}

static void align_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Alignment *job = context;
    const AlignRegionsArgs *args = job->args;
    const int64_t *owners = at(job->run, args->owners);
    const int64_t image_pitch = args->sizes[0] * args->sizes[1] * args->channels;
    (void)thread;
    for (int64_t row = begin; row < end; row++) {
        const int64_t region = row / args->bins[0];
        const float *corners = optional_floats(job->run, args->corners, 4 * region);
        const float *image = optional_floats(job->run, args->input, owners[region] * image_pitch);
        float *sums = (float *)at(job->run, args->output) + row * args->bins[1] * args->channels;
        Samples down = samples_of(args, corners, 0, row % args->bins[0]);
        for (int64_t bin = 0; bin < args->bins[1]; bin++, sums += args->channels)
            average_bin(args, image, down, samples_of(args, corners, 1, bin), sums);
    }
}

static Status check_regions(const AlignRegionsArgs *args, Run *run) {
    const float *corners = at(run, args->corners), scale = (float)args->scale;
    const int64_t *owners = at(run, args->owners);
    for (int64_t region = 0; region < args->regions; region++, corners += 4) {
        run->fault[0] = owners[region];
        run->fault[1] = args->images;
        if (owners[region] < 0 || owners[region] >= args->images) return STATUS_INDEX_OUT_OF_RANGE;
        for (int axis = 0; axis < 2; axis++)
            if (!isfinite(corners[2 + axis] * scale - corners[axis] * scale))
                return STATUS_CORNER_NOT_FINITE;
    }
    return STATUS_OK;
}

Status epkit_align_regions(const AlignRegionsArgs *args, Run *run) {
    Alignment job = {args, run};
    Status status = check_regions(args, run);
    double nanoseconds = (double)args->bins[1] * (60 + (double)args->channels);
    if (status != STATUS_OK) return status;
    return run_ranges(run, args->regions * args->bins[0], nanoseconds, align_range, &job);
}
