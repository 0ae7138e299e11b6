/* Checksummed frames over UARTE0, on the pins of the nRF52840 DK's virtual COM port. */
#include <string.h>

#include "registers.h"
#include "runtime.h"

#define TXD_PIN 6
#define RXD_PIN 8
#define PIN_INPUT_PULLED_UP 0xC /* the DK's lines float until the host opens the port */
#define BAUDRATE_1M 0x10000000
#define UARTE_ENABLED 8
#define HEADER_BYTES offsetof(frame_t, payload)

frame_t frame;

void serial_start(void) {
    P0_OUTSET = 1u << TXD_PIN;
    P0_PIN_CNF6 = PIN_OUTPUT;
    P0_PIN_CNF8 = PIN_INPUT_PULLED_UP;
    UARTE0_PSEL_TXD = TXD_PIN;
    UARTE0_PSEL_RXD = RXD_PIN;
    UARTE0_BAUDRATE = BAUDRATE_1M;
    UARTE0_CONFIG = 0;
    UARTE0_ENABLE = UARTE_ENABLED;
}

void serial_stop(void) {
    run_task(&UARTE0_TASKS_STOPRX, &UARTE0_EVENTS_RXTO);
    run_task(&UARTE0_TASKS_STOPTX, &UARTE0_EVENTS_TXSTOPPED);
    UARTE0_ENABLE = 0;
}

/* DMA reads and writes memory behind the compiler's back. */
static inline void memory_barrier(void) { __asm__ volatile("" ::: "memory"); }

static void receive(void *to, size_t bytes) {
    memory_barrier();
    UARTE0_RXD_PTR = (uintptr_t)to;
    UARTE0_RXD_MAXCNT = bytes;
    UARTE0_EVENTS_ENDRX = 0;
    UARTE0_TASKS_STARTRX = 1;
    while (!UARTE0_EVENTS_ENDRX) {}
    memory_barrier();
}

static void transmit(const void *from_ram, size_t bytes) {
    memory_barrier();
    UARTE0_TXD_PTR = (uintptr_t)from_ram;
    UARTE0_TXD_MAXCNT = bytes;
    UARTE0_EVENTS_ENDTX = 0;
    UARTE0_TASKS_STARTTX = 1;
    while (!UARTE0_EVENTS_ENDTX) {}
}

#ifdef LISTENER
void send_and_stop(const void *from_ram, size_t bytes) {
    if (!UARTE0_ENABLE) serial_start();
    transmit(from_ram, bytes);
    run_task(&UARTE0_TASKS_STOPTX, &UARTE0_EVENTS_TXSTOPPED);
    UARTE0_ENABLE = 0;
}
#endif

/* CRC-16 with the polynomial 0x1021, a byte at a time and with no table. */
static uint16_t crc16(const void *data, size_t bytes, uint32_t crc) {
    for (const uint8_t *byte = data, *end = byte + bytes; byte != end; byte++) {
        uint32_t top = ((crc >> 8) & 0xFF) ^ *byte;
        top ^= top >> 4;
        crc = (crc << 8) ^ (top << 12) ^ (top << 5) ^ top;
    }
    return (uint16_t)crc;
}

static uint16_t header_crc(void) { return crc16(&frame, offsetof(frame_t, header_crc), 0xFFFF); }

static uint16_t payload_crc(void) {
    return crc16(frame.payload, frame.payload_bytes, frame.header_crc);
}

void receive_frame(void) {
    uint8_t *header = (uint8_t *)&frame;
    for (;;) {
        receive(header, HEADER_BYTES);
        while (frame.magic != MAGIC || frame.header_crc != header_crc() ||
               frame.payload_bytes > MAX_PAYLOAD_BYTES) {
            memmove(header, header + 1, HEADER_BYTES - 1);
            receive(header + HEADER_BYTES - 1, 1);
        }
        receive(frame.payload, frame.payload_bytes + 2u);
        const uint8_t *sent_crc = frame.payload + frame.payload_bytes;
        if (payload_crc() == (sent_crc[0] | sent_crc[1] << 8)) return;
    }
}

void send_frame(uint8_t kind, const void *payload, size_t payload_bytes) {
    frame.magic = MAGIC;
    frame.kind = kind;
    frame.payload_bytes = (uint16_t)payload_bytes;
    frame.header_crc = header_crc();
    memcpy(frame.payload, payload, payload_bytes);
    uint16_t crc = payload_crc();
    frame.payload[payload_bytes] = (uint8_t)crc;
    frame.payload[payload_bytes + 1] = (uint8_t)(crc >> 8);
    transmit(&frame, HEADER_BYTES + payload_bytes + 2);
}
