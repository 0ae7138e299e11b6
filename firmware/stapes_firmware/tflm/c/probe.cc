/* Lets the emulator set a model up in an arena of any size. It is in no image. */
#include "stapes_tflm_operators.h"
#include "tensorflow/lite/micro/micro_interpreter.h"

extern "C" const stapes_tflm_model_t stapes_tflm_model;

/* `_REQUEST` and `_ANSWER` in stapes_agent/interpreter.py. */
struct probe_t {
    uint8_t *arena;
    size_t arena_bytes;

    stapes_tflm_t network;
    size_t used_bytes;
    void *invoke;
    void *kernels[]; /* where each registered operator's `invoke` starts */
};

extern "C" bool stapes_tflm_probe(probe_t *probe) {
    const stapes_tflm_model_t &model = stapes_tflm_model;
    if (!stapes_tflm_prepare(&probe->network, &model, probe->arena, probe->arena_bytes))
        return false;
    auto *interpreter = static_cast<tflite::MicroInterpreter *>(probe->network.interpreter);
    size_t own_bytes = probe->arena + probe->arena_bytes - reinterpret_cast<uint8_t *>(interpreter);
    probe->used_bytes = own_bytes + interpreter->arena_used_bytes();
    probe->invoke = (void *)&tflite::MicroInterpreter::Invoke;
    for (size_t i = 0; i < model.operator_count; i++) {
        stapes_tflm_operator added;
        model.operators[i](&added);
        probe->kernels[i] = reinterpret_cast<void *>(added.registration.invoke);
    }
    return true;
}
