/* Runs any network on many clips with the portable kernels. */
#include "kernels.h"

/* In the order of KERNELS in portable.py. */
static void (*const kernels[])(const layer_t *, int8_t *) = {
    run_convolution, run_depthwise, run_average_pool, run_max_pool, run_add,
};

void run_clips(const layer_t *layers, const int32_t *kernel_indices, size_t layer_count,
               const int8_t *inputs, int8_t *arena_input, size_t input_bytes, int8_t *outputs,
               const int8_t *arena_output, size_t output_bytes, size_t clips, int8_t *arena)
{
    for (size_t clip = 0; clip < clips; clip++) {
        __builtin_memcpy(arena_input, inputs + clip * input_bytes, input_bytes);
        for (size_t index = 0; index < layer_count; index++)
            kernels[kernel_indices[index]](&layers[index], arena);
        __builtin_memcpy(outputs + clip * output_bytes, arena_output, output_bytes);
    }
}
