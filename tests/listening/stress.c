/* Drives an exported listener with the samples on stdin, and prints its events.
 * Usage: stress RATE_HZ MODE, where MODE is `waits`, `bursts` or `threads`. */
#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "stapes_listener.h"

static stapes_listener_t *listener;
static int16_t pcm[1 << 20];
static size_t samples, refused, reported;
static int finished;

static void process(void) {
    for (stapes_event_t event; stapes_listener_process(listener, &event);) {
        printf("%u %llu %u %d\n", (unsigned)event.kind, (unsigned long long)event.sample,
               (unsigned)event.label, (int)event.score);
        reported += event.lost_samples;
    }
}

/* From a block of the heap of just that size, so that a read past it is caught. */
static size_t push(size_t at, size_t count, bool waits) {
    if (count > samples - at) count = samples - at;
    if (waits) {
        size_t room = stapes_listener_room(listener);
        count = count < room ? count : room;
    }
    int16_t *copy = malloc(count ? 2 * count : 1);
    memcpy(copy, pcm + at, 2 * count);
    refused += count - stapes_listener_push(listener, copy, count);
    free(copy);
    return count;
}

static void *produce(void *unused) {
    for (size_t at = 0; at < samples; sched_yield()) at += push(at, (size_t)rand() % 900, true);
    __atomic_store_n(&finished, 1, __ATOMIC_SEQ_CST);
    return unused;
}

int main(int count, char **arguments) {
    assert(count == 3);
    samples = fread(pcm, 2, sizeof pcm / 2, stdin);
    listener = calloc(1, sizeof *listener);
    uint32_t rate_hz = (uint32_t)atoi(arguments[1]);
#ifdef STAPES_ENROLLMENT_H
    static stapes_enrollment_t enrollment;
    assert(stapes_enrollment_open(&enrollment, &stapes_encoder, NULL) == STAPES_OK);
    if (!stapes_listener_init(listener, rate_hz, &enrollment)) return 2;
#else
    if (!stapes_listener_init(listener, rate_hz)) return 2;
#endif
    /* As after three days, so that the counts wrap. */
    listener->queue.pushed = listener->queue.taken = UINT32_MAX - 5000;
    listener->queue.lost = listener->queue.reported = UINT32_MAX - 5;

    if (!strcmp(arguments[2], "threads")) {
        pthread_t producer;
        pthread_create(&producer, NULL, produce, NULL);
        for (; !__atomic_load_n(&finished, __ATOMIC_SEQ_CST); sched_yield()) process();
        pthread_join(producer, NULL);
    } else {
        bool bursts = !strcmp(arguments[2], "bursts");
        for (size_t at = 0; at < samples;) {
            if (bursts && at % 32000 < 900) { /* two pushes that overflow, every two seconds */
                at += push(at, STAPES_LISTENER_BUFFER_SAMPLES + 900, false);
                at += push(at, 77, false);
                assert(!stapes_listener_idle(listener));
                process();
            }
            at += push(at, (size_t)(rand() % 4 ? rand() % 900 : rand() % 3), true);
            if (rand() % 2) process();
        }
    }
    process();
    assert(stapes_listener_idle(listener) && refused == reported);
    assert(listener->hearing.position == samples);
    free(listener);
    return 0;
}
