/* Runs any network on many clips with the portable kernels. */
#include "kernels.h"

#define EXPORT(kernel) \
    void host_##kernel(const void *description, int8_t *arena) { kernel(description, arena); }

EXPORT(run_convolution)
EXPORT(run_depthwise)
EXPORT(run_average_pool)
EXPORT(run_max_pool)
EXPORT(run_mean)
EXPORT(run_add)
EXPORT(run_subtract)
EXPORT(run_multiply)
EXPORT(run_copy)
EXPORT(run_lookup)
EXPORT(run_softmax)

typedef struct {
    void (*kernel)(const void *, int8_t *);
    const void *description;
} call_t;

void run_clips(const call_t *calls, size_t call_count, const int8_t *inputs, int8_t *arena_input,
               size_t input_bytes, int8_t *outputs, const int8_t *arena_output, size_t output_bytes,
               size_t clips, int8_t *arena)
{
    for (size_t clip = 0; clip < clips; clip++) {
        __builtin_memcpy(arena_input, inputs + clip * input_bytes, input_bytes);
        for (size_t index = 0; index < call_count; index++)
            calls[index].kernel(calls[index].description, arena);
        __builtin_memcpy(outputs + clip * output_bytes, arena_output, output_bytes);
    }
}
