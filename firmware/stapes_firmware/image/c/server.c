/* Answers the host's requests, and counts the cycles that the model takes. */
#include <string.h>

#include "registers.h"
#include "runtime.h"

#define TIMER_32_BITS 3
#define MARKER (1u << 3) /* P0.03 */

/* Nothing here depends on the model's header, so that one build of this file serves every model. */
extern struct model board_model;
extern const uint32_t board_clip_samples, board_label_count;
bool stapes_model_reset(struct model *);
size_t stapes_model_push(struct model *, const int16_t *pcm, size_t count);
const int8_t *stapes_model_classify(struct model *);

extern const uint32_t flash_end[2]; /* the image's id is appended after linking */

static struct {
    _Alignas(4) int16_t block[BLOCK_SAMPLES];
    uint32_t block_samples, missing_samples;
    uint64_t cycles, ticks;
    const int8_t *logits;
    bool begun, skips_model;
} clip;

static void nothing(void) {}

/* Starts from an empty cache, so that the serial work before it can't change the count. */
__attribute__((noinline)) static void timed(void (*step)(void)) {
    if (clip.skips_model) step = nothing;
    start_cycle_counter();
    NVMC_ICACHECNF = 0;
    NVMC_ICACHECNF = 1;
    TIMER0_TASKS_CAPTURE0 = 1;
    uint32_t start = DWT_CYCCNT;
    step();
    uint32_t end = DWT_CYCCNT;
    TIMER0_TASKS_CAPTURE1 = 1;
    clip.cycles += end - start;
    clip.ticks += TIMER0_CC1 - TIMER0_CC0;
}

static void reset(void) { stapes_model_reset(&board_model); }
static void push(void) { stapes_model_push(&board_model, clip.block, clip.block_samples); }
static void classify(void) { clip.logits = stapes_model_classify(&board_model); }

static void hello(bool crystal_running) {
    const uint32_t reply[] = {
        flash_end[0],       flash_end[1],      FICR_DEVICEID0,  FICR_DEVICEID1,
        board_clip_samples, board_label_count, crystal_running,
    };
    send_frame(KIND_REPLY, reply, sizeof reply);
}

static void begin(void) {
    clip.block_samples = 0;
    clip.missing_samples = board_clip_samples;
    clip.cycles = clip.ticks = 0;
    clip.logits = NULL;
    clip.begun = true;
    timed(reset);
}

/* The model gets the same blocks in RAM, wherever the clip comes from and however it is cut. */
static bool take_pcm(const uint8_t *pcm, uint32_t bytes) {
    uint32_t samples = bytes / 2u;
    if (bytes % 2 || samples > clip.missing_samples) return false;
    while (samples) {
        uint32_t room = BLOCK_SAMPLES - clip.block_samples;
        uint32_t taken = samples < room ? samples : room;
        memcpy(clip.block + clip.block_samples, pcm, 2 * taken);
        pcm += 2 * taken;
        samples -= taken;
        clip.block_samples += taken;
        clip.missing_samples -= taken;
        if (taken == room || !clip.missing_samples) {
            timed(push);
            clip.block_samples = 0;
        }
    }
    return true;
}

static bool send_cost(void) {
    if (!clip.begun || clip.missing_samples) return false;
    if (!clip.logits) timed(classify);
    if (!clip.logits) return false;
    const uint32_t reply[] = {
        (uint32_t)clip.cycles, clip.cycles >> 32,  (uint32_t)clip.ticks,
        clip.ticks >> 32,      peak_stack_bytes(),
    };
    send_frame(KIND_REPLY, reply, sizeof reply);
    return true;
}

static bool holds_clip(uint32_t address) {
    return address <= FLASH_BYTES && 2 * board_clip_samples <= FLASH_BYTES - address;
}

static void run_stored_clip(uint32_t address) {
    begin();
    take_pcm((const uint8_t *)address, 2 * board_clip_samples);
    timed(classify);
}

static bool run(void) {
    uint32_t address;
    memcpy(&address, frame.payload, sizeof address);
    if (frame.payload_bytes != sizeof address || !holds_clip(address)) return false;
    run_stored_clip(address);
    return send_cost();
}

/* For the meter: the marker is high, and nothing draws current but the core and the crystal. */
static bool run_window(void) {
    struct {
        uint32_t address;
        uint16_t repeats, skips_model;
    } wanted;
    memcpy(&wanted, frame.payload, sizeof wanted);
    if (frame.payload_bytes != sizeof wanted || !holds_clip(wanted.address)) return false;
    clip.skips_model = wanted.skips_model;
    serial_stop();
    TIMER0_TASKS_SHUTDOWN = 1; /* after a mere stop it goes on drawing current */
    uint32_t start = DWT_CYCCNT;
    P0_OUTSET = MARKER;
    while (wanted.repeats--) run_stored_clip(wanted.address);
    P0_OUTCLR = MARKER;
    uint32_t cycles = DWT_CYCCNT - start;
    TIMER0_TASKS_START = 1;
    serial_start();
    clip.skips_model = clip.begun = false;
    send_frame(KIND_REPLY, &cycles, sizeof cycles);
    return true;
}

static bool send_logits(void) {
    struct {
        uint16_t first, count;
    } wanted;
    if (!clip.logits || frame.payload_bytes != sizeof wanted) return false;
    memcpy(&wanted, frame.payload, sizeof wanted);
    if (wanted.count > MAX_PAYLOAD_BYTES) return false;
    if ((uint32_t)wanted.first + wanted.count > board_label_count) return false;
    send_frame(KIND_REPLY, clip.logits + wanted.first, wanted.count);
    return true;
}

/* False if the request is refused, and so has had no reply yet. */
static bool answer(bool repeated, bool crystal_running) {
    switch (frame.kind) {
    case KIND_HELLO:
        hello(crystal_running);
        return true;
    case KIND_BEGIN:
        begin();
        break;
    case KIND_PCM: /* the one request that must not be carried out twice */
        if (!repeated && !take_pcm(frame.payload, frame.payload_bytes)) return false;
        break;
    case KIND_CLASSIFY:
        return send_cost();
    case KIND_LOGITS:
        return send_logits();
    case KIND_RUN:
        return run();
    case KIND_WINDOW:
        return run_window();
    default:
#ifdef ENROLLMENT
        return answer_enrollment(repeated, clip.logits);
#else
        return false;
#endif
    }
    send_frame(KIND_REPLY, "", 0);
    return true;
}

_Noreturn void serve(bool crystal_running) {
    P0_PIN_CNF3 = PIN_OUTPUT;
    TIMER0_BITMODE = TIMER_32_BITS;
    TIMER0_PRESCALER = 0; /* 16 MHz */
    TIMER0_TASKS_START = 1;
#ifdef ENROLLMENT
    open_enrollment();
#endif
    timed(reset); /* what an engine does only the first time is no part of a clip's cost */
    for (int answered_sequence = -1;;) {
        receive_frame();
        if (answer(frame.sequence == answered_sequence, crystal_running))
            answered_sequence = frame.sequence;
        else
            send_frame(KIND_REFUSED, "", 0);
    }
}
