/* What the parts of the runtime offer one another. protocol.h is generated from protocol.py. */
#ifndef STAPES_RUNTIME_H
#define STAPES_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "protocol.h"

/* A reply is written over the request that it answers. */
typedef struct {
    uint16_t magic;
    uint8_t kind, sequence;
    uint16_t payload_bytes, header_crc;
    _Alignas(4) uint8_t payload[MAX_PAYLOAD_BYTES + 2]; /* then its CRC */
} frame_t;

extern frame_t frame;

void serial_start(void);
/* Waits for the next intact frame, and drops whatever else arrives. */
void receive_frame(void);
void send_frame(uint8_t kind, const void *payload, size_t payload_bytes);

uint32_t peak_stack_bytes(void);
_Noreturn void serve(bool crystal_running);

#endif
