/* Queues samples, cuts them into windows, gates those, and decides on events. All in integers. */
#include "stapes_listening.h"

#include "stapes_front_end_kernels.h"

#define SCORE_BITS 14
#define NO_LABEL UINT32_MAX
#define PEAK_WAIT_WINDOWS 2
#define SHARE_ONE 256
#define QUIETEST_LEVEL (-85) /* 100 dB below full scale, where only rounding is left */
#define OUTPUTS_AT_ONCE 4

#ifdef __GNUC__
static void fence(void) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
#else
/* No access can be moved across an unknown call, which is enough on one core. */
static void nothing(void) {}
static void (*volatile const fence)(void) = nothing;
#endif

static uint32_t least(size_t a, uint32_t b) { return a < b ? (uint32_t)a : b; }

/* The queue. After a loss it takes nothing until the consumer has reported that. So a gap always
 * lies after the last queued sample, and needs no record of its place. */

void stapes_queue_init(stapes_queue_t *queue, int16_t *samples, uint32_t size) {
    queue->samples = samples;
    queue->size = size;
    queue->pushed = 0;
    queue->lost = 0;
    queue->taken = 0;
    queue->reported = 0;
}

size_t stapes_queue_room(const stapes_queue_t *queue) {
    uint32_t lost = queue->lost, pushed = queue->pushed;
    return lost != queue->reported ? 0 : queue->size - (pushed - queue->taken);
}

size_t stapes_queue_push(stapes_queue_t *queue, const int16_t *pcm, size_t count) {
    uint32_t fitting = least(count, (uint32_t)stapes_queue_room(queue));
    if (fitting) {
        uint32_t pushed = queue->pushed, at = pushed & (queue->size - 1);
        uint32_t to_end = least(fitting, queue->size - at);
        fence();
        stapes_copy_samples(queue->samples + at, pcm, to_end);
        stapes_copy_samples(queue->samples, pcm + to_end, fitting - to_end);
        fence();
        queue->pushed = pushed + fitting;
    }
    if (fitting < count) {
        fence();
        queue->lost = queue->lost + (uint32_t)(count - fitting);
    }
    return fitting;
}

/* The decimator. Its sums wrap, which only a signal over twice full scale could make them do. */

static void restart_decimator(stapes_decimator_t *self) {
    /* With these zeros first, output k lines up with input 2 k. */
    for (self->held = 0; self->held < STAPES_DECIMATOR_DELAY; self->held++)
        self->input.values[self->held] = 0;
    self->made = self->used = 0;
}

void stapes_decimator_init(stapes_decimator_t *self, const int16_t *taps) {
    stapes_copy_samples(self->taps.values, taps, STAPES_DECIMATOR_TAPS);
}

#if USE_ASSEMBLY
static inline uint32_t add_products(uint32_t sum, uint32_t samples, uint32_t taps) {
    __asm__("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(samples), "r"(taps));
    return sum;
}

/* Outputs lie one pair of samples apart, so each pair that is loaded serves all four. */
__attribute__((noinline)) static void filter(const stapes_decimator_t *self, uint32_t first,
                                             uint32_t *sums) {
    const uint32_t *taps = self->taps.pairs, *pairs = self->input.pairs + first;
    uint32_t s0 = 0, s1 = 0, s2 = 0, s3 = 0, a = pairs[0], b = pairs[1], c = pairs[2], d;
#define STEP(n, w, x, y, z) \
    do { \
        uint32_t tap = taps[n]; \
        z = pairs[n + 3]; \
        s0 = add_products(s0, w, tap); \
        s1 = add_products(s1, x, tap); \
        s2 = add_products(s2, y, tap); \
        s3 = add_products(s3, z, tap); \
        __asm__ volatile("" : "+r"(s0), "+r"(s1), "+r"(s2), "+r"(s3) : : "memory"); \
    } while (0) /* the barrier keeps later loads from taking registers early */
    for (; taps != self->taps.pairs + STAPES_DECIMATOR_TAPS / 2; taps += 8, pairs += 8) {
        STEP(0, a, b, c, d);
        STEP(1, b, c, d, a);
        STEP(2, c, d, a, b);
        STEP(3, d, a, b, c);
        STEP(4, a, b, c, d);
        STEP(5, b, c, d, a);
        STEP(6, c, d, a, b);
        STEP(7, d, a, b, c);
    }
    sums[0] = s0;
    sums[1] = s1;
    sums[2] = s2;
    sums[3] = s3;
}
#else
static void filter(const stapes_decimator_t *self, uint32_t first, uint32_t *sums) {
    for (uint32_t output = 0; output < OUTPUTS_AT_ONCE; output++) {
        const int16_t *samples = self->input.values + 2 * (first + output);
        uint32_t sum = 0;
        for (uint32_t tap = 0; tap < STAPES_DECIMATOR_TAPS; tap++)
            sum += (uint32_t)((int32_t)samples[tap] * self->taps.values[tap]);
        sums[output] = sum;
    }
}
#endif

/* Replaces the output, all of which has been used. Returns how many samples it took. */
static uint32_t decimate(stapes_decimator_t *self, const int16_t *pcm, uint32_t count) {
    count = least(count, STAPES_DECIMATOR_BLOCK);
    stapes_copy_samples(self->input.values + self->held, pcm, count);
    self->held += count;
    self->made = self->used = 0;
    while (2 * (self->made + OUTPUTS_AT_ONCE - 1) + STAPES_DECIMATOR_TAPS <= self->held) {
        uint32_t sums[OUTPUTS_AT_ONCE];
        filter(self, self->made, sums);
        for (uint32_t output = 0; output < OUTPUTS_AT_ONCE; output++) {
            int32_t value = (int32_t)(sums[output] + (1u << 14)) >> 15;
            self->output[self->made++] =
                (int16_t)(value < INT16_MIN ? INT16_MIN : value > INT16_MAX ? INT16_MAX : value);
        }
    }
    self->held -= 2 * self->made;
    if (self->made)
        stapes_copy_samples(self->input.values, self->input.values + 2 * self->made, self->held);
    return count;
}

/* The gate. Each quarter of the bands has a floor, which falls fast and rises slowly, so a word
 * hardly lifts it. It also leaps to any level that was never undercut for a while. */

static bool stands_out(stapes_hearing_t *self, const int8_t *bands) {
    const stapes_listening_config_t *config = self->config;
    bool loud = false, is_first = !self->frames_to_adapt, adapts = self->frames_to_adapt <= 1;
    self->frames_to_adapt = adapts ? config->adapt_frames : self->frames_to_adapt - 1;
    for (uint32_t group = 0, band = 0; group < STAPES_GATE_GROUPS; group++) {
        uint32_t first = band, end = self->front_end->mel_bands * (group + 1) / STAPES_GATE_GROUPS;
        int32_t sum = 0;
        for (; band < end; band++) sum += bands[band] < QUIETEST_LEVEL ? QUIETEST_LEVEL : bands[band];
        int32_t now = sum * SHARE_ONE / (int32_t)(end - first);
        int32_t level = is_first ? now : self->groups[group].level;
        int32_t quiet = is_first ? now : self->groups[group].floor;
        int32_t lowest = is_first ? now : self->groups[group].lowest;

        level += (now - level) * config->level_share / SHARE_ONE;
        loud = loud || level - quiet > config->margin;
        int32_t step = (level - quiet) * config->floor_share / SHARE_ONE;
        quiet += step < config->most_rise ? step : config->most_rise;
        if (level < lowest) lowest = level;
        if (adapts && lowest > quiet) quiet = lowest;

        self->groups[group].level = level;
        self->groups[group].floor = quiet;
        self->groups[group].lowest = adapts ? level : lowest;
    }
    return loud;
}

/* Training has its sounds in the middle of the window, so the network is asked only then. */
static bool opens(const stapes_hearing_t *self) {
    const stapes_listening_config_t *config = self->config;
    if (!config->gated) return true;
    if (self->runs_in_row && self->runs_in_row < config->smoothing_windows) return true;
    uint32_t frame = self->had_window ? config->middle_first_frame : 0;
    for (; frame < config->middle_end_frame; frame++) {
        uint32_t at = self->oldest + frame;
        if (self->loud[at < config->frames ? at : at - config->frames]) return true;
    }
    return false;
}

/* Windows. */

static uint32_t rate_factor(const stapes_hearing_t *self) { return self->decimator ? 2 : 1; }

static void restart(stapes_hearing_t *self) {
    self->stream.held = self->stream.to_skip = self->stream.changes = 0;
    self->oldest = self->had_window = self->runs_in_row = 0;
    self->frames_to_window = self->config->frames;
    self->middle = self->position + self->config->clip_samples / 2 * rate_factor(self);
    if (self->decimator) restart_decimator(self->decimator);
}

void stapes_hearing_init(stapes_hearing_t *self) {
    self->position = 0;
    self->frames_to_adapt = 0;
    restart(self);
}

/* Takes no sample past the end of a frame, and returns how many it took. */
static uint32_t add_to_frame(stapes_hearing_t *self, const int16_t *pcm, uint32_t count) {
    const stapes_front_end_config_t *front_end = self->front_end;
    int8_t *bands = self->frames + self->oldest * front_end->mel_bands;
    count = least(count, self->stream.to_skip + front_end->fft_size - self->stream.held);
    if (stapes_front_end_push(front_end, &self->stream, self->frame, self->work, pcm, count, bands)) {
        self->loud[self->oldest] = self->config->gated && stands_out(self, bands);
        if (++self->oldest == self->config->frames) self->oldest = 0;
        self->frames_to_window--;
    }
    return count;
}

stapes_heard_t stapes_hearing_next(stapes_hearing_t *self) {
    const stapes_listening_config_t *config = self->config;
    stapes_decimator_t *decimator = self->decimator;
    stapes_queue_t *queue = self->queue;
    while (self->frames_to_window) {
        if (decimator && decimator->used < decimator->made) {
            decimator->used += add_to_frame(self, decimator->output + decimator->used,
                                            decimator->made - decimator->used);
            continue;
        }
        uint32_t lost = queue->lost; /* first, so that all that came before the gap is seen */
        fence();
        uint32_t taken = queue->taken, at = taken & (queue->size - 1);
        uint32_t count = least(queue->pushed - taken, queue->size - at);
        if (!count) return lost == queue->reported ? STAPES_HEARD_NOTHING : STAPES_HEARD_GAP;
        fence();
        count = decimator ? decimate(decimator, queue->samples + at, count)
                          : add_to_frame(self, queue->samples + at, count);
        fence();
        queue->taken = taken + count;
        self->position += count;
    }
    bool is_open = opens(self);
    if (self->had_window)
        self->middle += config->stride_frames * self->front_end->hop_samples * rate_factor(self);
    self->had_window = 1;
    self->frames_to_window = config->stride_frames;
    self->runs_in_row = is_open ? least(self->runs_in_row + 1, config->smoothing_windows) : 0;
    return is_open ? STAPES_HEARD_SOUND : STAPES_HEARD_QUIET;
}

bool stapes_hearing_idle(const stapes_hearing_t *self) {
    const stapes_queue_t *queue = self->queue;
    if (self->decimator && self->decimator->used < self->decimator->made) return false;
    return stapes_queue_room(queue) == queue->size;
}

static int8_t *copy_levels(int8_t *restrict to, const int8_t *restrict from, uint32_t count) {
    for (uint32_t at = 0; at < count; at++) to[at] = from[at];
    return to + count;
}

void stapes_hearing_window(const stapes_hearing_t *self, int8_t *window) {
    uint32_t bands = self->front_end->mel_bands, newer = self->oldest * bands;
    window = copy_levels(window, self->frames + newer, self->config->frames * bands - newer);
    copy_levels(window, self->frames, newer);
}

void stapes_hearing_pass_gap(stapes_hearing_t *self, stapes_event_t *overrun) {
    uint32_t lost = self->queue->lost;
    overrun->kind = STAPES_EVENT_OVERRUN;
    overrun->sample = self->position;
    overrun->lost_samples = lost - self->queue->reported;
    overrun->label = 0;
    overrun->score = 0;
    self->queue->reported = lost;
    self->position += overrun->lost_samples;
    restart(self);
}

/* Scores and events. */

void stapes_softmax_scores(const int8_t *logits, uint32_t labels, const uint16_t *exponentials,
                           int16_t *scores) {
    int32_t top = INT8_MIN;
    uint32_t sum = 0;
    for (uint32_t label = 0; label < labels; label++) top = logits[label] > top ? logits[label] : top;
    for (uint32_t label = 0; label < labels; label++) sum += exponentials[top - logits[label]];
    for (uint32_t label = 0; label < labels; label++)
        scores[label] = (int16_t)(((uint32_t)exponentials[top - logits[label]] << SCORE_BITS) / sum);
}

void stapes_decider_init(stapes_decider_t *self, const stapes_listening_config_t *config,
                         const uint8_t *is_background, int16_t *history, uint32_t hop_samples,
                         uint32_t factor) {
    self->config = config;
    self->is_background = is_background;
    self->history = history;
    self->lag_samples =
        (config->smoothing_windows - 1) * config->stride_frames * hop_samples / 2 * factor;
    self->debounce_samples = config->debounce_samples * factor;
    self->rows = self->next_row = self->windows_to_wait = 0;
    self->last_label = NO_LABEL;
    self->deaf_until = 0;
}

int16_t *stapes_decider_scores(stapes_decider_t *self) {
    return self->history + self->next_row * self->config->labels;
}

/* The keyword with the best mean score, if that reaches its threshold. */
static uint32_t best_keyword(const stapes_decider_t *self, int32_t threshold,
                             const int16_t *thresholds, int32_t *score) {
    uint32_t labels = self->config->labels, best = NO_LABEL;
    for (uint32_t label = 0; label < labels; label++) {
        if (self->is_background && self->is_background[label]) continue;
        int32_t sum = 0;
        for (uint32_t row = 0; row < self->rows; row++) sum += self->history[row * labels + label];
        int32_t mean = sum / (int32_t)self->rows;
        if (best == NO_LABEL || mean > *score) {
            best = label;
            *score = mean;
        }
    }
    if (best == NO_LABEL) return NO_LABEL;
    return *score >= (thresholds ? thresholds[best] : threshold) ? best : NO_LABEL;
}

/* An event waits for its score's peak, since the start of one word may sound like another. */
bool stapes_decide(stapes_decider_t *self, bool scored, uint64_t middle, int32_t threshold,
                   const int16_t *thresholds, stapes_event_t *event) {
    uint32_t all_rows = self->config->smoothing_windows;
    self->rows = scored ? least(self->rows + 1, all_rows) : 0;
    if (++self->next_row == all_rows) self->next_row = 0;
    int32_t score = 0;
    uint32_t label =
        self->rows == all_rows ? best_keyword(self, threshold, thresholds, &score) : NO_LABEL;
    uint64_t sample = middle - self->lag_samples;

    if (label != self->last_label) self->last_label = NO_LABEL; /* a sound that lasts fires once */
    bool may_fire = label != self->last_label && sample >= self->deaf_until;
    if (may_fire && (!self->windows_to_wait || score > self->best.score)) {
        stapes_event_t best = {sample, STAPES_EVENT_KEYWORD, label, score, 0};
        self->best = best;
        self->windows_to_wait = PEAK_WAIT_WINDOWS;
        return false;
    }
    if (!self->windows_to_wait || (--self->windows_to_wait && scored)) return false;
    self->windows_to_wait = 0;
    self->last_label = label == self->best.label ? label : NO_LABEL;
    self->deaf_until = self->best.sample + self->debounce_samples;
    *event = self->best;
    return true;
}
