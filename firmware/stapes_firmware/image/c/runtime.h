/* What the parts of the runtime offer one another. protocol.h is generated from protocol.py. */
#ifndef STAPES_RUNTIME_H
#define STAPES_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "protocol.h"
#include "registers.h"

#define PIN_OUTPUT 0x3
#define APPROTECT_OPEN 0x5A
#define DEMCR_TRACE_ENABLED (1u << 24)
#define DWT_COUNTER_ENABLED 1u

/* Newer chips lock the debug port at power-up unless both UICR and the firmware say otherwise.
 * Older ones lack the register, and their UICR is left erased. */
static inline void keep_debug_port_open(void) {
    if ((uint8_t)UICR_APPROTECT == APPROTECT_OPEN) APPROTECT_DISABLE = APPROTECT_OPEN;
}

static inline void start_cycle_counter(void) {
    SCB_DEMCR |= DEMCR_TRACE_ENABLED; /* a debugger that disconnects clears this */
    DWT_CTRL |= DWT_COUNTER_ENABLED;
}

/* A reply is written over the request that it answers. */
typedef struct {
    uint16_t magic;
    uint8_t kind, sequence;
    uint16_t payload_bytes, header_crc;
    _Alignas(4) uint8_t payload[MAX_PAYLOAD_BYTES + 2]; /* then its CRC */
} frame_t;

extern frame_t frame;

/* False if the event does not come within tens of milliseconds. */
bool run_task(volatile uint32_t *task, volatile uint32_t *event);

void serial_start(void);
/* Powers the UARTE down. The line stays idle, and whatever arrives is lost. */
void serial_stop(void);
/* Waits for the next intact frame, and drops whatever else arrives. */
void receive_frame(void);
void send_frame(uint8_t kind, const void *payload, size_t payload_bytes);

uint32_t peak_stack_bytes(void);
_Noreturn void serve(bool crystal_running);

/* Only in an encoder's image. `embedding` is the last clip's, or NULL. False for a refusal. */
void open_enrollment(void);
bool answer_enrollment(bool repeated, const int8_t *embedding);

/* Only in the listening image. The UARTE is on just while it sends. */
#define PDM_INTERRUPT 29
void send_and_stop(const void *from_ram, size_t bytes);
void on_microphone(void);
#ifdef LISTENER
_Noreturn void report_fault(uint32_t pc);
#endif

#endif
