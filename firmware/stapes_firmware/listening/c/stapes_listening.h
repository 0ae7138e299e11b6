/* The parts of a listener that are the same for every model. Applications need only the event. */
#ifndef STAPES_LISTENING_H
#define STAPES_LISTENING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "stapes_front_end.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum { STAPES_EVENT_KEYWORD, STAPES_EVENT_OVERRUN } stapes_event_kind_t;

typedef struct {
    uint64_t sample;       /* since init: the middle of a keyword, or the start of an overrun */
    uint32_t kind;         /* a stapes_event_kind_t */
    uint32_t label;        /* a keyword's place among the labels, or an encoder's class number */
    int32_t score;         /* a keyword's; 16384 is 1 */
    uint32_t lost_samples; /* an overrun's */
} stapes_event_t;

/* The rest is private. */

typedef struct {
    uint32_t frames, clip_samples, stride_frames;
    uint32_t smoothing_windows, debounce_samples; /* samples are at the model's rate */
    uint32_t labels;
    /* The gate. Levels are the front end's, and they and the shares have 8 fraction bits. */
    uint32_t gated, middle_first_frame, middle_end_frame, adapt_frames;
    int32_t margin, level_share, floor_share, most_rise;
} stapes_listening_config_t;

/* Each count has one writer, and may wrap. */
typedef struct {
    int16_t *samples;
    uint32_t size;
    volatile uint32_t pushed, lost;    /* the producer's */
    volatile uint32_t taken, reported; /* the consumer's */
} stapes_queue_t;

/* `size` is a power of two. */
void stapes_queue_init(stapes_queue_t *queue, int16_t *samples, uint32_t size);
size_t stapes_queue_room(const stapes_queue_t *queue);
size_t stapes_queue_push(stapes_queue_t *queue, const int16_t *pcm, size_t count);

#define STAPES_DECIMATOR_TAPS 304
#define STAPES_DECIMATOR_DELAY 150
#define STAPES_DECIMATOR_BLOCK 256

/* Halves the rate. The taps are copied, since RAM is faster than flash. */
typedef struct {
    uint32_t held, made, used;
    union {
        int16_t values[STAPES_DECIMATOR_TAPS];
        uint32_t pairs[STAPES_DECIMATOR_TAPS / 2];
    } taps;
    union {
        int16_t values[STAPES_DECIMATOR_TAPS + 8 + STAPES_DECIMATOR_BLOCK];
        uint32_t pairs[(STAPES_DECIMATOR_TAPS + 8 + STAPES_DECIMATOR_BLOCK) / 2];
    } input;
    int16_t output[STAPES_DECIMATOR_BLOCK / 2 + 4];
} stapes_decimator_t;

/* The taps are in Q15. */
void stapes_decimator_init(stapes_decimator_t *decimator, const int16_t *taps);

#define STAPES_GATE_GROUPS 4

/* From the queue to windows of log-mel frames. */
typedef struct {
    /* Set these, and then call stapes_hearing_init. */
    const stapes_listening_config_t *config;
    const stapes_front_end_config_t *front_end;
    stapes_queue_t *queue;
    stapes_decimator_t *decimator; /* NULL if the queue is at the model's rate */
    int16_t *frame;                /* [fft_size] */
    uint32_t *work;                /* [fft_size] */
    int8_t *frames;                /* [frames][mel_bands], a ring */
    uint8_t *loud;                 /* [frames], likewise */

    uint64_t position; /* the samples taken from the queue, or lost */
    uint64_t middle;   /* of the last window, in the same samples */
    stapes_front_end_t stream;
    uint32_t oldest, frames_to_window, had_window, runs_in_row, frames_to_adapt;
    struct {
        int32_t level, floor, lowest;
    } groups[STAPES_GATE_GROUPS];
} stapes_hearing_t;

typedef enum {
    STAPES_HEARD_NOTHING, /* the queue is empty */
    STAPES_HEARD_QUIET,   /* a window that the network can skip */
    STAPES_HEARD_SOUND,   /* a window for the network */
    STAPES_HEARD_GAP      /* and so again, until stapes_hearing_pass_gap */
} stapes_heard_t;

void stapes_hearing_init(stapes_hearing_t *hearing);
stapes_heard_t stapes_hearing_next(stapes_hearing_t *hearing);
bool stapes_hearing_idle(const stapes_hearing_t *hearing);
/* The last window's frames, in order and not yet normalised. */
void stapes_hearing_window(const stapes_hearing_t *hearing, int8_t *window);
/* Starts afresh after the lost samples, so that no window is spliced. */
void stapes_hearing_pass_gap(stapes_hearing_t *hearing, stapes_event_t *overrun);

/* `exponentials` has 2^15 exp(-scale d) for each difference d of two logits, from 0 to 255. */
void stapes_softmax_scores(const int8_t *logits, uint32_t labels, const uint16_t *exponentials,
                           int16_t *scores);

/* From each window's scores to events. */
typedef struct {
    const stapes_listening_config_t *config;
    const uint8_t *is_background;
    int16_t *history;
    uint32_t lag_samples, debounce_samples, rows, next_row, last_label, windows_to_wait;
    uint64_t deaf_until;
    stapes_event_t best;
} stapes_decider_t;

/* `history` is [smoothing_windows][labels]. `is_background` is [labels], or NULL for none.
 * `hop_samples` is at the model's rate, and the stream's is `rate_factor` times that. */
void stapes_decider_init(stapes_decider_t *decider, const stapes_listening_config_t *config,
                         const uint8_t *is_background, int16_t *history, uint32_t hop_samples,
                         uint32_t rate_factor);
/* Where the next window's scores go. */
int16_t *stapes_decider_scores(stapes_decider_t *decider);
/* Once for each window or gap. `scored` is false if the network was skipped. True for an event. */
bool stapes_decide(stapes_decider_t *decider, bool scored, uint64_t middle, int32_t threshold,
                   const int16_t *thresholds /* NULL, or one for each label in its place */,
                   stapes_event_t *event);

#ifdef __cplusplus
}
#endif

#endif
