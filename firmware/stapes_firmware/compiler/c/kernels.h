/* Portable int8 kernels. Their bytes equal those of TensorFlow Lite Micro's reference kernels.
 *
 * Tensors are [row][column][channel]. Sums wrap at 32 bits, so they are kept unsigned. The code
 * assumes two's complement and that >> keeps the sign, as every C compiler in use does.
 */
#ifndef INT8_KERNELS_H
#define INT8_KERNELS_H

#include <stddef.h>
#include <stdint.h>

/* Channels that are worked on side by side, in loops that a compiler can vectorise. */
#define LANES 8
#define ADD_HEADROOM_BITS 20
#define SOFTMAX_SUM_BITS 12
#define MOST_LOOPS 7

#if defined(__GNUC__)
#define KERNEL_PART static inline __attribute__((always_inline))
#else
#define KERNEL_PART static inline
#endif

typedef struct {
    int32_t length, outputs, taps, stride, dilation, padding_before;
} axis_t;

typedef struct {
    int32_t zero, lowest, highest;
} range_t;

/* A layer that slides a window. The output may overlap input that no later pixel reads. */
typedef struct {
    axis_t rows, columns;
    int32_t in_channels, out_channels;
    int32_t input_offset, output_offset; /* in the arena */
    int32_t input_zero;
    range_t range;
    const int8_t *weights; /* [row tap][column tap][input channel][output channel] */
    const int32_t *bias;
    /* real = significand * 2^(shift - 31), for each output channel. A mean has one for all. */
    const int32_t *significands;
    const int8_t *shifts;
} layer_t;

typedef struct {
    int32_t offset; /* in the arena */
    int32_t zero;
    int32_t steps[MOST_LOOPS];
} operand_t;

/* A layer of nested loops, the innermost first. The output may overlap input that it is past. */
typedef struct {
    int32_t counts[MOST_LOOPS];
    operand_t first, second, output;
    range_t range;
    const int8_t *first_constant, *second_constant; /* NULL for an operand in the arena */
    const int32_t *significands;                    /* of sums: first, second, output */
    const int8_t *shifts;
} walk_t;

/* A layer that finds each output in a table. */
typedef struct {
    int32_t input_offset, output_offset, rows, row_length, table_length;
    const int8_t *outputs; /* by the input, read as unsigned */
    const int32_t *exponentials; /* for softmax: by the distance below the row's largest input */
} lookup_t;

/* The taps of one window that fall inside the input, and where its tap 0 would lie. */
typedef struct {
    int32_t origin, first, end;
} span_t;

KERNEL_PART span_t span_at(const axis_t *axis, int32_t output)
{
    span_t span;
    span.origin = output * axis->stride - axis->padding_before;
    span.first = 0;
    span.end = axis->taps;
    if (span.origin < 0)
        span.first = (axis->dilation - 1 - span.origin) / axis->dilation;
    if (span.origin + (axis->taps - 1) * axis->dilation >= axis->length)
        span.end = (axis->length - span.origin + axis->dilation - 1) / axis->dilation;
    return span;
}

KERNEL_PART const int8_t *pixel_at(const layer_t *layer, const int8_t *arena, span_t rows,
                                   span_t columns, int32_t row_tap, int32_t column_tap)
{
    int32_t row = rows.origin + row_tap * layer->rows.dilation;
    int32_t column = columns.origin + column_tap * layer->columns.dilation;
    return arena + layer->input_offset + (row * layer->columns.length + column) * layer->in_channels;
}

KERNEL_PART int32_t multiply_fractions(int32_t first, int32_t second)
{
    return (int32_t)(((int64_t)first * second + 0x40000000) >> 31);
}

/* Rounds twice, as the reference does: ties upward, then ties away from zero. */
KERNEL_PART int32_t rescale(uint32_t sum, int32_t significand, int32_t shift)
{
    int32_t left = shift > 0 ? shift : 0, right = left - shift;
    int32_t high = multiply_fractions((int32_t)(sum << left), significand);
    int32_t mask = (int32_t)(((uint32_t)1 << right) - 1);
    return (high >> right) + ((high & mask) > (mask >> 1) + (high < 0));
}

KERNEL_PART int8_t limit(range_t range, int32_t value)
{
    value = value < range.lowest ? range.lowest : value;
    return (int8_t)(value > range.highest ? range.highest : value);
}

KERNEL_PART int8_t requantize(range_t range, uint32_t sum, int32_t significand, int32_t shift)
{
    int32_t scaled = rescale(sum, significand, shift);
    return limit(range, (int32_t)((uint32_t)scaled + (uint32_t)range.zero));
}

typedef enum { DENSE, DEPTHWISE, AVERAGE, MEAN, MAXIMUM } reduction_t;

KERNEL_PART void weigh_lanes(const layer_t *layer, reduction_t reduction, const int8_t *arena,
                             span_t rows, span_t columns, int32_t channel, int32_t lanes,
                             int8_t *restrict output)
{
    const int32_t depth = reduction == DENSE ? layer->in_channels : 1;
    const int32_t source = reduction == DENSE ? 0
                           : lanes > 1        ? channel
                                              : channel / (layer->out_channels / layer->in_channels);
    uint32_t sums[LANES];
    for (int32_t lane = 0; lane < lanes; lane++)
        sums[lane] = (uint32_t)layer->bias[channel + lane];
    for (int32_t y = rows.first; y < rows.end; y++) {
        for (int32_t x = columns.first; x < columns.end; x++) {
            const int8_t *input = pixel_at(layer, arena, rows, columns, y, x) + source;
            const int8_t *weights =
                layer->weights + (y * layer->columns.taps + x) * depth * layer->out_channels + channel;
#if defined(__clang__)
#pragma clang loop vectorize(disable) interleave(disable) /* the lanes are the vector */
#endif
            for (int32_t step = 0; step < depth; step++) {
                const int8_t *row = weights + (ptrdiff_t)step * layer->out_channels;
                for (int32_t lane = 0; lane < lanes; lane++) {
                    int32_t value = input[reduction == DENSE ? step : lane] - layer->input_zero;
                    sums[lane] += (uint32_t)(value * row[lane]);
                }
            }
        }
    }
    for (int32_t lane = 0; lane < lanes; lane++)
        output[lane] = requantize(layer->range, sums[lane], layer->significands[channel + lane],
                                  layer->shifts[channel + lane]);
}

KERNEL_PART void pool_lanes(const layer_t *layer, reduction_t reduction, const int8_t *arena,
                            span_t rows, span_t columns, int32_t channel, int32_t lanes,
                            int8_t *restrict output)
{
    const int32_t count = (rows.end - rows.first) * (columns.end - columns.first);
    int32_t values[LANES];
    for (int32_t lane = 0; lane < lanes; lane++)
        values[lane] = reduction == MAXIMUM ? INT8_MIN : 0;
    for (int32_t y = rows.first; y < rows.end; y++) {
        for (int32_t x = columns.first; x < columns.end; x++) {
            const int8_t *input = pixel_at(layer, arena, rows, columns, y, x) + channel;
            for (int32_t lane = 0; lane < lanes; lane++) {
                if (reduction != MAXIMUM)
                    values[lane] += input[lane];
                else
                    values[lane] = input[lane] > values[lane] ? input[lane] : values[lane];
            }
        }
    }
    for (int32_t lane = 0; lane < lanes; lane++) {
        int32_t value = values[lane];
        if (reduction == AVERAGE)
            value = (value > 0 ? value + count / 2 : value - count / 2) / count;
        if (reduction == MEAN)
            output[lane] = requantize(layer->range, (uint32_t)(value - count * layer->input_zero),
                                      layer->significands[0], layer->shifts[0]);
        else
            output[lane] = limit(layer->range, value);
    }
}

KERNEL_PART void slide_lanes(const layer_t *layer, reduction_t reduction, int32_t lanes,
                             int8_t *arena)
{
    const layer_t local = *layer; /* so that a store to the arena can't be thought to change it */
    int8_t *output = arena + local.output_offset;
    for (int32_t row = 0; row < local.rows.outputs; row++) {
        span_t rows = span_at(&local.rows, row);
        for (int32_t column = 0; column < local.columns.outputs; column++) {
            span_t columns = span_at(&local.columns, column);
            for (int32_t next = 0; next < local.out_channels; next += lanes) {
                /* The last group overlaps the one before it, so that every group is whole. */
                int32_t at = next + lanes > local.out_channels ? local.out_channels - lanes : next;
                if (reduction == DENSE || reduction == DEPTHWISE)
                    weigh_lanes(&local, reduction, arena, rows, columns, at, lanes, output + at);
                else
                    pool_lanes(&local, reduction, arena, rows, columns, at, lanes, output + at);
            }
            output += local.out_channels;
        }
    }
}

KERNEL_PART void slide(const layer_t *layer, reduction_t reduction, int8_t *arena)
{
    int lanes_align = reduction == DENSE || layer->in_channels == layer->out_channels;
    if (lanes_align && layer->out_channels >= LANES)
        slide_lanes(layer, reduction, LANES, arena);
    else
        slide_lanes(layer, reduction, 1, arena);
}

static inline void run_convolution(const layer_t *layer, int8_t *arena)
{
    slide(layer, DENSE, arena);
}

static inline void run_depthwise(const layer_t *layer, int8_t *arena)
{
    slide(layer, DEPTHWISE, arena);
}

static inline void run_average_pool(const layer_t *layer, int8_t *arena)
{
    slide(layer, AVERAGE, arena);
}

static inline void run_max_pool(const layer_t *layer, int8_t *arena)
{
    slide(layer, MAXIMUM, arena);
}

static inline void run_mean(const layer_t *layer, int8_t *arena)
{
    slide(layer, MEAN, arena);
}

typedef enum { ADD, SUBTRACT, MULTIPLY, COPY } pairing_t;

KERNEL_PART uint32_t aligned_operand(const walk_t *walk, int32_t value, int32_t index)
{
    uint32_t widened = (uint32_t)value << ADD_HEADROOM_BITS;
    return (uint32_t)rescale(widened, walk->significands[index], walk->shifts[index]);
}

KERNEL_PART int8_t pair(const walk_t *walk, pairing_t pairing, int32_t first, int32_t second)
{
    if (pairing == COPY)
        return (int8_t)first;
    first -= walk->first.zero;
    second -= walk->second.zero;
    if (pairing == MULTIPLY)
        return requantize(walk->range, (uint32_t)(first * second), walk->significands[0],
                          walk->shifts[0]);
    uint32_t left = aligned_operand(walk, first, 0), right = aligned_operand(walk, second, 1);
    return requantize(walk->range, pairing == ADD ? left + right : left - right,
                      walk->significands[2], walk->shifts[2]);
}

KERNEL_PART void pair_run(const walk_t *walk, pairing_t pairing, const int8_t *first,
                          const int8_t *second, int8_t *output)
{
    const int32_t count = walk->counts[0];
    const int32_t first_step = walk->first.steps[0], second_step = walk->second.steps[0];
    int32_t at = 0;
    for (; first_step && second_step && at + 8 * LANES <= count; at += 8 * LANES) {
        int8_t results[8 * LANES]; /* the output may be one of the inputs */
        for (int32_t lane = 0; lane < 8 * LANES; lane++)
            results[lane] = pair(walk, pairing, first[at + lane], second[at + lane]);
        for (int32_t lane = 0; lane < 8 * LANES; lane++)
            output[at + lane] = results[lane];
    }
    for (; at < count; at++)
        output[at] = pair(walk, pairing, first[at * first_step], second[at * second_step]);
}

KERNEL_PART void pair_all(const walk_t *walk, pairing_t pairing, int8_t *arena)
{
    const int8_t *first = walk->first_constant ? walk->first_constant : arena + walk->first.offset;
    const int8_t *second =
        walk->second_constant ? walk->second_constant : arena + walk->second.offset;
    int8_t *output = arena + walk->output.offset;
    int32_t laps[MOST_LOOPS];
    for (int32_t loop = 0; loop < MOST_LOOPS; loop++)
        laps[loop] = 0;
    for (int32_t loop = 0; loop < MOST_LOOPS;) {
        pair_run(walk, pairing, first, second, output);
        for (loop = 1; loop < MOST_LOOPS; loop++) {
            int32_t move = laps[loop] + 1 < walk->counts[loop] ? 1 : -laps[loop];
            laps[loop] += move;
            first += move * walk->first.steps[loop];
            second += move * walk->second.steps[loop];
            output += move * walk->output.steps[loop];
            if (move > 0)
                break;
        }
    }
}

static inline void run_add(const walk_t *walk, int8_t *arena)
{
    pair_all(walk, ADD, arena);
}

static inline void run_subtract(const walk_t *walk, int8_t *arena)
{
    pair_all(walk, SUBTRACT, arena);
}

static inline void run_multiply(const walk_t *walk, int8_t *arena)
{
    pair_all(walk, MULTIPLY, arena);
}

static inline void run_copy(const walk_t *walk, int8_t *arena)
{
    pair_all(walk, COPY, arena);
}

static inline void run_lookup(const lookup_t *lookup, int8_t *arena)
{
    for (int32_t at = 0; at < lookup->row_length; at++)
        arena[lookup->output_offset + at] = lookup->outputs[(uint8_t)arena[lookup->input_offset + at]];
}

KERNEL_PART int32_t exponential_at(const lookup_t *lookup, int32_t distance)
{
    return lookup->exponentials[distance < lookup->table_length ? distance : lookup->table_length - 1];
}

/* 1 / x for x in [1, 2), both with 31 bits after the point, by Newton's method. */
KERNEL_PART int32_t reciprocal(uint32_t x)
{
    const int32_t half = (int32_t)(x >> 1);
    int32_t estimate = 1515870810 + multiply_fractions(half, -1010580540); /* 48/17, -32/17 */
    for (int32_t step = 0; step < 3; step++)
        estimate += 4 * multiply_fractions(estimate, 0x20000000 - multiply_fractions(half, estimate));
    return estimate < 0x40000000 ? 2 * estimate : INT32_MAX;
}

static inline void run_softmax(const lookup_t *lookup, int8_t *arena)
{
    const int32_t length = lookup->row_length;
    for (int32_t row = 0; row < lookup->rows; row++) {
        const int8_t *input = arena + lookup->input_offset + row * length;
        int8_t *output = arena + lookup->output_offset + row * length;
        int32_t largest = INT8_MIN, shift = 23 + SOFTMAX_SUM_BITS;
        uint32_t sum = 0;
        for (int32_t at = 0; at < length; at++)
            largest = input[at] > largest ? input[at] : largest;
        for (int32_t at = 0; at < length; at++) {
            uint32_t term = (uint32_t)exponential_at(lookup, largest - input[at]);
            sum += ((term >> (SOFTMAX_SUM_BITS - 1)) + 1) >> 1;
        }
        for (; sum < 0x80000000u; sum <<= 1)
            shift--;
        const int32_t scale = reciprocal(sum);
        for (int32_t at = 0; at < length; at++) {
            int64_t share = multiply_fractions(scale, exponential_at(lookup, largest - input[at]));
            int32_t level = (int32_t)(((share >> (shift - 1)) + 1) >> 1);
            output[at] = (int8_t)((level > 255 ? 255 : level) - 128);
        }
    }
}

#endif
