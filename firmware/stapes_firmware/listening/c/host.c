/* A listener's stages on long stretches, for Python, which runs the network between them. */
#include "stapes_listening.h"

#define QUEUE_SAMPLES 4096
#define LARGEST_FFT 1024

typedef struct {
    stapes_hearing_t hearing;
    stapes_queue_t queue;
    stapes_decimator_t decimator;
    int16_t samples[QUEUE_SAMPLES], frame[LARGEST_FFT];
    uint32_t work[LARGEST_FFT];
} ear_t;

const size_t ear_bytes = sizeof(ear_t), decider_bytes = sizeof(stapes_decider_t);

void start_ear(ear_t *ear, const stapes_listening_config_t *config,
               const stapes_front_end_config_t *front_end, const int16_t *taps, int8_t *frames,
               uint8_t *loud) {
    stapes_queue_init(&ear->queue, ear->samples, QUEUE_SAMPLES);
    if (taps) stapes_decimator_init(&ear->decimator, taps);
    ear->hearing = (stapes_hearing_t){
        config, front_end, &ear->queue, taps ? &ear->decimator : NULL,
        ear->frame, ear->work, frames, loud,
    };
    stapes_hearing_init(&ear->hearing);
}

/* Returns the number of windows. Only those that are `open` go into `windows`. */
size_t hear(ear_t *ear, const int16_t *pcm, size_t count, uint64_t *middles, bool *open,
            int8_t *windows) {
    stapes_hearing_t *hearing = &ear->hearing;
    size_t made = 0;
    for (size_t done = 0; done < count;) {
        size_t some = count - done < QUEUE_SAMPLES ? count - done : QUEUE_SAMPLES;
        done += stapes_queue_push(&ear->queue, pcm + done, some);
        for (stapes_heard_t heard; (heard = stapes_hearing_next(hearing)); made++) {
            middles[made] = hearing->middle;
            if (!(open[made] = heard == STAPES_HEARD_SOUND)) continue;
            stapes_hearing_window(hearing, windows);
            windows += hearing->config->frames * hearing->front_end->mel_bands;
        }
    }
    return made;
}

void softmax_rows(const int8_t *logits, size_t rows, size_t labels, const uint16_t *exponentials,
                  int16_t *scores) {
    for (size_t at = 0; at < rows * labels; at += labels)
        stapes_softmax_scores(logits + at, (uint32_t)labels, exponentials, scores + at);
}

/* Returns the number of events. `scores` has a row for each window that is `open`. */
size_t decide(stapes_decider_t *decider, size_t windows, const uint64_t *middles, const bool *open,
              const int16_t *scores, const int16_t *thresholds, stapes_event_t *events) {
    size_t made = 0;
    for (size_t window = 0; window < windows; window++) {
        int16_t *row = stapes_decider_scores(decider);
        for (size_t label = 0; open[window] && label < decider->config->labels; label++)
            row[label] = *scores++;
        made += stapes_decide(decider, open[window], middles[window], 0, thresholds, events + made);
    }
    return made;
}
