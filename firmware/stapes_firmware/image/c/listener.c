/* Listens on a PDM microphone, sleeps between its blocks, and prints a line for each event. */
#include "listener_settings.h"
#include "registers.h"
#include "runtime.h"
#include "stapes_listener.h"

#define PDM_CLOCK_1280K 0x0A000000 /* with the ratio, the one setting that gives 16,000 Hz */
#define PDM_RATIO_80 1
#define PDM_MONO 1
#define PDM_LEFT_RISING 2
#define PDM_ENABLED 1
#define PDM_STARTED_INTERRUPT 1
#define PIN_INPUT 0
#define AIRCR_RESET 0x05FA0004
#define SCORE_ONE 16384

static const char *const labels[] = {LABELS};
static stapes_listener_t listener;
static _Alignas(4) int16_t blocks[2][MICROPHONE_BLOCK_SAMPLES];
static uint32_t next_block, blocks_to_drop = 1 + SETTLING_BLOCKS;

/* DMA reads only RAM. */
static char line[64];
static size_t line_bytes;

static void flush(void) {
    send_and_stop(line, line_bytes);
    line_bytes = 0;
}

static void print(const char *text) {
    for (; *text; text++) {
        line[line_bytes++] = *text;
        if (*text == '\n' || line_bytes == sizeof line) flush();
    }
}

/* Returns the remainder. The image has no routine for dividing 64 bits. */
static uint32_t divide(uint64_t *number, uint16_t divisor) {
    uint64_t quotient = 0;
    uint32_t rest = 0;
    for (int part = 0; part < 4; part++, *number <<= 16) {
        rest = rest << 16 | (uint32_t)(*number >> 48);
        quotient = quotient << 16 | rest / divisor;
        rest %= divisor;
    }
    *number = quotient;
    return rest;
}

static void print_number(uint64_t number, uint16_t base, int decimals) {
    char text[24], *first = text + sizeof text;
    *--first = 0;
    for (int place = 0; number || place <= decimals; place++) {
        if (place && place == decimals) *--first = '.';
        *--first = "0123456789abcdef"[divide(&number, base)];
    }
    print(first);
}

static void report(const stapes_event_t *event) {
    uint64_t time_ms = event->sample;
    divide(&time_ms, STAPES_LISTENER_SAMPLE_RATE_HZ / 1000);
    print(event->kind == STAPES_EVENT_OVERRUN ? "overrun " : "heard ");
    print_number(time_ms, 10, 3);
    print(" ");
    if (event->kind == STAPES_EVENT_OVERRUN) {
        print_number(event->lost_samples, 10, 0);
    } else {
        int32_t thousandths = event->score * 1000 / SCORE_ONE;
        if (thousandths < 0) print("-");
        print_number((uint32_t)(thousandths < 0 ? -thousandths : thousandths), 10, 3);
        print(" ");
        print(labels[event->label]);
    }
    print("\r\n");
}

/* A device that nobody watches had better start again. */
_Noreturn void report_fault(uint32_t pc) {
    line_bytes = 0;
    print("\r\nfault 0x");
    print_number(pc, 16, 0);
    print("\r\n");
    SCB_AIRCR = AIRCR_RESET;
    __asm__ volatile("dsb" ::: "memory");
    for (;;) __asm__ volatile("");
}

/* The PDM has started on one block, so the other is full, and is the one to fill next. */
void on_microphone(void) {
    PDM_EVENTS_STARTED = 0;
    (void)PDM_EVENTS_STARTED; /* or the write may land too late, and the interrupt come again */
    next_block ^= 1;
    PDM_SAMPLE_PTR = (uintptr_t)blocks[next_block];
    if (blocks_to_drop)
        blocks_to_drop--;
    else
        stapes_listener_push(&listener, blocks[next_block], MICROPHONE_BLOCK_SAMPLES);
}

static void configure_pin(uint32_t pin, uint32_t configuration) {
    (pin < 32 ? &P0_PIN_CNF0 : &P1_PIN_CNF0)[pin % 32] = configuration;
}

static void start_microphone(void) {
    configure_pin(CLOCK_PIN, PIN_OUTPUT); /* low, as it is from reset */
    configure_pin(DATA_PIN, PIN_INPUT);
    PDM_PSEL_CLK = CLOCK_PIN;
    PDM_PSEL_DIN = DATA_PIN;
    PDM_PDMCLKCTRL = PDM_CLOCK_1280K;
    PDM_RATIO = PDM_RATIO_80;
    PDM_MODE = PDM_MONO | (READS_ON_RISING_EDGE ? PDM_LEFT_RISING : 0);
    PDM_GAINL = GAIN;
    PDM_GAINR = GAIN;
    PDM_SAMPLE_PTR = (uintptr_t)blocks[next_block];
    PDM_SAMPLE_MAXCNT = MICROPHONE_BLOCK_SAMPLES;
    PDM_ENABLE = PDM_ENABLED;
    PDM_EVENTS_STARTED = 0;
    PDM_INTENSET = PDM_STARTED_INTERRUPT;
    __asm__ volatile("" ::: "memory");
    NVIC_ISER0 = 1u << PDM_INTERRUPT;
    PDM_TASKS_START = 1;
}

static bool start_listener(void) {
#ifdef STAPES_ENROLLMENT_H
    static stapes_enrollment_t enrollment;
    return stapes_enrollment_open(&enrollment, &stapes_encoder, NULL) == STAPES_OK &&
           stapes_listener_init(&listener, STAPES_LISTENER_SAMPLE_RATE_HZ, &enrollment);
#else
    return stapes_listener_init(&listener, STAPES_LISTENER_SAMPLE_RATE_HZ);
#endif
}

_Noreturn void serve(bool crystal_running) {
    if (!start_listener()) __builtin_trap();
    print("listening ");
    print_number(LINES_VERSION, 10, 0);
    print(crystal_running ? "\r\n" : " without the crystal\r\n");
    start_microphone();
    for (;;) {
        for (stapes_event_t event; stapes_listener_process(&listener, &event);) report(&event);
        /* A block that comes after the check is masked until after WFI, which it still ends. */
        __asm__ volatile("cpsid i" ::: "memory");
        if (stapes_listener_idle(&listener)) __asm__ volatile("dsb\n wfi" ::: "memory");
        __asm__ volatile("cpsie i\n isb" ::: "memory");
    }
}
