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

#if defined(__GNUC__)
#define KERNEL_PART static inline __attribute__((always_inline))
#else
#define KERNEL_PART static inline
#endif

typedef struct {
    int32_t length, outputs, taps, stride, dilation, padding_before;
} axis_t;

typedef struct {
    axis_t rows, columns;
    int32_t in_channels, out_channels;
    int32_t input_offset, second_offset, output_offset; /* in the arena; the second is ADD's */
    int32_t input_zero, second_zero, output_zero;
    int32_t lowest, highest;
    const int8_t *weights; /* [row tap][column tap][input channel][output channel] */
    const int32_t *bias;
    /* real = significand * 2^(shift - 31), for each output channel. ADD: first, second, output. */
    const int32_t *significands;
    const int8_t *shifts;
} layer_t;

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

/* Rounds twice, as the reference does: ties upward, then ties away from zero. */
KERNEL_PART int32_t rescale(uint32_t sum, int32_t significand, int32_t shift)
{
    int32_t left = shift > 0 ? shift : 0, right = left - shift;
    int32_t high = (int32_t)(((int64_t)(int32_t)(sum << left) * significand + 0x40000000) >> 31);
    int32_t mask = (int32_t)(((uint32_t)1 << right) - 1);
    return (high >> right) + ((high & mask) > (mask >> 1) + (high < 0));
}

KERNEL_PART int8_t limit(const layer_t *layer, int32_t value)
{
    value = value < layer->lowest ? layer->lowest : value;
    return (int8_t)(value > layer->highest ? layer->highest : value);
}

KERNEL_PART int8_t requantize(const layer_t *layer, uint32_t sum, int32_t index)
{
    int32_t scaled = rescale(sum, layer->significands[index], layer->shifts[index]);
    return limit(layer, (int32_t)((uint32_t)scaled + (uint32_t)layer->output_zero));
}

typedef enum { DENSE, DEPTHWISE, AVERAGE, MAXIMUM } reduction_t;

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
        output[lane] = requantize(layer, sums[lane], channel + lane);
}

KERNEL_PART void pool_lanes(const layer_t *layer, reduction_t reduction, const int8_t *arena,
                            span_t rows, span_t columns, int32_t channel, int32_t lanes,
                            int8_t *restrict output)
{
    const int32_t count = (rows.end - rows.first) * (columns.end - columns.first);
    int32_t values[LANES];
    for (int32_t lane = 0; lane < lanes; lane++)
        values[lane] = reduction == AVERAGE ? 0 : INT8_MIN;
    for (int32_t y = rows.first; y < rows.end; y++) {
        for (int32_t x = columns.first; x < columns.end; x++) {
            const int8_t *input = pixel_at(layer, arena, rows, columns, y, x) + channel;
            for (int32_t lane = 0; lane < lanes; lane++) {
                if (reduction == AVERAGE)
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
        output[lane] = limit(layer, value);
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

KERNEL_PART uint32_t add_operand(const layer_t *layer, int32_t value, int32_t index)
{
    uint32_t widened = (uint32_t)value << ADD_HEADROOM_BITS;
    return (uint32_t)rescale(widened, layer->significands[index], layer->shifts[index]);
}

KERNEL_PART void add_lanes(const layer_t *layer, int32_t at, int32_t lanes, int8_t *arena)
{
    const int8_t *first = arena + layer->input_offset + at;
    const int8_t *second = arena + layer->second_offset + at;
    int8_t results[8 * LANES]; /* the output may be one of the inputs */
    for (int32_t lane = 0; lane < lanes; lane++) {
        uint32_t sum = add_operand(layer, first[lane] - layer->input_zero, 0) +
                       add_operand(layer, second[lane] - layer->second_zero, 1);
        results[lane] = requantize(layer, sum, 2);
    }
    int8_t *output = arena + layer->output_offset + at;
    for (int32_t lane = 0; lane < lanes; lane++)
        output[lane] = results[lane];
}

static inline void run_add(const layer_t *layer, int8_t *arena)
{
    int32_t at = 0;
    for (; at + 8 * LANES <= layer->out_channels; at += 8 * LANES)
        add_lanes(layer, at, 8 * LANES, arena);
    for (; at < layer->out_channels; at++)
        add_lanes(layer, at, 1, arena);
}

#endif
