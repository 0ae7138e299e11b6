/* Private: how classes lie in flash.
 *
 * The storage is two banks, each a header and then slots for records. The intact header with the
 * higher generation marks the bank in use, and there a class is its last intact record. A change
 * appends a record. A move erases the other bank, copies the classes to it, and writes its header
 * last. So nothing that counts is ever erased or written over.
 *
 * A power cut can leave weak cells, which read one way now and the other way later. So records are
 * appended only to a bank that was erased since the storage was opened. And a header is written
 * twice: the bank takes over only with the second copy, and if that fades, the first is firm.
 */
#ifndef STAPES_BANKS_H
#define STAPES_BANKS_H

#include "stapes_enrollment.h"

#define MAGIC 0x53505453u /* "STPS" */
#define FORMAT_VERSION 1
#define WRITE_UNIT_BYTES 16u
#define NO_SLOT 0xFFFFu
#define NO_CLASS 0xFFFFu

/* Every version must keep this size and the first four fields. */
typedef struct {
    uint32_t crc, magic, generation, version, encoder_id[2], bank_bytes, most_classes;
} header_t;

#define HEADER_BYTES (2 * (uint32_t)sizeof(header_t))

/* The CRC-32 of a header or record, but for the first word, which holds it. */
static uint32_t crc_of(const void *block, uint32_t bytes) {
    static const uint32_t of_nibble[16] = {
        0x00000000, 0x1DB71064, 0x3B6E20C8, 0x26D930AC, 0x76DC4190, 0x6B6B51F4,
        0x4DB26158, 0x5005713C, 0xEDB88320, 0xF00F9344, 0xD6D6A3E8, 0xCB61B38C,
        0x9B64C2B0, 0x86D3D2D4, 0xA00AE278, 0xBDBDF21C,
    };
    uint32_t crc = UINT32_MAX;
    for (uint32_t i = sizeof crc; i < bytes; i++) {
        crc ^= ((const uint8_t *)block)[i];
        crc = crc >> 4 ^ of_nibble[crc & 15];
        crc = crc >> 4 ^ of_nibble[crc & 15];
    }
    return ~crc;
}

static uint32_t lesser(uint32_t one, uint32_t other) { return one < other ? one : other; }

static bool get(const stapes_enrollment_t *self, uint32_t offset, void *to, uint32_t bytes) {
    return self->storage->read(self->storage->context, offset, to, bytes);
}

/* Worn flash fails silently. With no `expected`, whether the bytes are erased. */
static bool holds(const stapes_enrollment_t *self, uint32_t offset, const uint8_t *expected,
                  uint32_t bytes) {
    uint32_t found[16];
    for (uint32_t done = 0; done < bytes; done += sizeof found) {
        uint32_t count = lesser(bytes - done, sizeof found);
        if (!get(self, offset + done, found, count)) return false;
        if (expected) {
            for (uint32_t i = 0; i < count; i++)
                if (((const uint8_t *)found)[i] != expected[done + i]) return false;
        } else {
            for (uint32_t i = 0; i < count / sizeof *found; i++)
                if (found[i] != UINT32_MAX) return false;
        }
    }
    return true;
}

static bool put(const stapes_enrollment_t *self, uint32_t offset, const void *block,
                uint32_t bytes) {
    const stapes_storage_t *storage = self->storage;
    const uint8_t *from = (const uint8_t *)block;
    for (uint32_t done = 0, count; done < bytes; done += count) {
        count = lesser(bytes - done, storage->page_bytes - (offset + done) % storage->page_bytes);
        if (!storage->write(storage->context, offset + done, from + done, count)) return false;
    }
    return holds(self, offset, from, bytes);
}

static uint32_t slot_offset(const stapes_enrollment_t *self, uint32_t bank, uint32_t slot) {
    return bank * self->bank_bytes + HEADER_BYTES + slot * self->record_bytes;
}

static bool get_record(stapes_enrollment_t *self, uint32_t slot) {
    return get(self, slot_offset(self, self->bank, slot), &self->record, self->record_bytes);
}

static bool put_record(stapes_enrollment_t *self, uint32_t bank, uint32_t slot) {
    self->record.crc = crc_of(&self->record, self->record_bytes);
    return put(self, slot_offset(self, bank, slot), &self->record, self->record_bytes);
}

static bool record_is_intact(const stapes_enrollment_t *self) {
    return self->record.crc == crc_of(&self->record, self->record_bytes);
}

static void start_record(stapes_enrollment_t *self, uint32_t number, const char *name) {
    uint8_t *bytes = (uint8_t *)&self->record;
    for (uint32_t i = 0; i < self->record_bytes; i++) bytes[i] = 0;
    self->record.number = (uint16_t)number;
    for (uint32_t i = 0; i < STAPES_NAME_BYTES - 1 && name[i]; i++) self->record.name[i] = name[i];
}

/* Puts the class in `record`. */
static bool load(stapes_enrollment_t *self, uint32_t number) {
    if (self->stored) return get_record(self, self->slots[number]);
    const stapes_class_t *shipped = &self->encoder->shipped[number];
    start_record(self, number, shipped->name);
    self->record.examples = (uint16_t)shipped->examples;
    for (uint32_t i = 0; i < self->encoder->dims; i++) self->record.sum[i] = shipped->sum[i];
    return true;
}

/* For a record that will be written again, where damage would get a good CRC. */
static bool load_checked(stapes_enrollment_t *self, uint32_t number) {
    return load(self, number) && (!self->stored || record_is_intact(self));
}

static void use_shipped(stapes_enrollment_t *self) {
    self->stored = false;
    for (uint32_t number = 0; number < self->encoder->most_classes; number++)
        self->slots[number] = (uint16_t)(number < self->encoder->shipped_count ? number : NO_SLOT);
}

static bool header_is_intact(const header_t *header) {
    return header->magic == MAGIC && header->crc == crc_of(header, sizeof *header);
}

/* Finds the bank in use, and each class's slot. */
static stapes_status_t scan(stapes_enrollment_t *self) {
    const stapes_encoder_t *encoder = self->encoder;
    header_t headers[2][2];
    const header_t *newest = NULL;
    bool newest_is_sealed = false;
    self->generation = 0;
    self->bank = 1; /* so that the first move is to bank 0 */
    self->next_slot = self->slot_count;
    use_shipped(self);
    for (uint32_t bank = 0; self->storage && bank < 2; bank++) {
        if (!get(self, bank * self->bank_bytes, headers[bank], HEADER_BYTES))
            return STAPES_STORAGE_FAILED;
        bool sealed = header_is_intact(&headers[bank][1]);
        const header_t *header = &headers[bank][sealed];
        if (!header_is_intact(header)) continue;
        if (sealed == newest_is_sealed ? header->generation > self->generation : sealed) {
            newest = header;
            newest_is_sealed = sealed;
            self->generation = header->generation;
            self->bank = bank;
        }
    }
    if (!newest) return STAPES_OK;
    if (newest->version != FORMAT_VERSION) return STAPES_OTHER_FORMAT;
    if (newest->encoder_id[0] != encoder->id[0] || newest->encoder_id[1] != encoder->id[1])
        return STAPES_OTHER_ENCODER;
    if (newest->bank_bytes != self->bank_bytes || newest->most_classes > encoder->most_classes)
        return STAPES_OTHER_FORMAT;
    self->stored = true;
    for (uint32_t number = 0; number < encoder->most_classes; number++)
        self->slots[number] = NO_SLOT;
    for (uint32_t slot = 0; slot < self->slot_count; slot++) {
        if (!get_record(self, slot)) return STAPES_STORAGE_FAILED;
        if (self->record.number < encoder->most_classes && record_is_intact(self))
            self->slots[self->record.number] = (uint16_t)slot;
    }
    return STAPES_OK;
}

/* Takes every class but `left_out` to the other bank. After a failure, `scan` again. */
static bool move(stapes_enrollment_t *self, uint32_t left_out) {
    const stapes_storage_t *storage = self->storage;
    const stapes_encoder_t *encoder = self->encoder;
    uint32_t bank = 1 - self->bank, start = bank * self->bank_bytes, slot = 0;
    for (uint32_t done = 0; done < self->bank_bytes; done += storage->page_bytes)
        if (!storage->erase(storage->context, start + done)) return false;
    if (!holds(self, start, NULL, self->bank_bytes)) return false;
    for (uint32_t number = 0; number < encoder->most_classes; number++) {
        if (number == left_out) self->slots[number] = NO_SLOT;
        if (self->slots[number] == NO_SLOT) continue;
        if (!load_checked(self, number) || !put_record(self, bank, slot)) return false;
        self->slots[number] = (uint16_t)slot++;
    }
    header_t header = {
        0, MAGIC, ++self->generation, FORMAT_VERSION, {encoder->id[0], encoder->id[1]},
        self->bank_bytes, encoder->most_classes,
    };
    header.crc = crc_of(&header, sizeof header);
    self->stored = true;
    self->bank = bank;
    self->next_slot = slot;
    return put(self, start, &header, sizeof header) &&
           put(self, start + (uint32_t)sizeof header, &header, sizeof header);
}

#endif
