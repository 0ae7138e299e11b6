/* Adds, removes and matches classes, with one of them in RAM at a time. */
#include "stapes_enrollment.h"

#include "stapes_banks.h"
#include "stapes_cosine.h"

#define RECORD_HEAD_BYTES (8u + STAPES_NAME_BYTES)

/* A write that reports a failure may have landed all the same, so only the flash can tell. */
static stapes_status_t failed(stapes_enrollment_t *self) {
    self->status = scan(self);
    return STAPES_STORAGE_FAILED;
}

/* What a change needs first. It copies the name, which may lie in the record that it reuses. */
static stapes_status_t find(stapes_enrollment_t *self, const char *name,
                            char copy[STAPES_NAME_BYTES], uint32_t *found) {
    if (self->status) return (stapes_status_t)self->status;
    if (!self->storage) return STAPES_BAD_STORAGE;
    uint32_t length = 0;
    for (; name && name[length]; length++) {
        if (length == STAPES_NAME_BYTES - 1) return STAPES_BAD_NAME;
        copy[length] = name[length];
    }
    if (!length) return STAPES_BAD_NAME;
    copy[length] = 0;
    for (*found = 0; *found < self->encoder->most_classes; ++*found) {
        if (self->slots[*found] == NO_SLOT) continue;
        if (!load(self, *found)) return STAPES_STORAGE_FAILED;
        uint32_t same = 0;
        while (same <= length && self->record.name[same] == copy[same]) same++;
        if (same > length) return STAPES_OK;
    }
    return STAPES_NO_SUCH_CLASS;
}

static void hear(stapes_enrollment_t *self, const int8_t *embedding) {
    const stapes_encoder_t *encoder = self->encoder;
    stapes_embedding_direction(embedding, encoder->zero_point, encoder->dims, self->record.sum,
                               self->heard);
}

static uint32_t step_of(uint32_t count, const uint8_t *steps, uint32_t step_count) {
    uint32_t step = 0;
    while (step + 1 < step_count && steps[step] < count) step++;
    return step;
}

int16_t stapes_enrollment_threshold(const stapes_encoder_t *encoder, uint32_t examples,
                                    uint32_t classes) {
    static const uint8_t rows[] = {STAPES_EXAMPLE_STEPS}, columns[] = {STAPES_CLASS_STEPS};
    if (encoder->threshold != STAPES_CALIBRATED) return (int16_t)encoder->threshold;
    return encoder->calibration[step_of(examples, rows, sizeof rows) * sizeof columns +
                                step_of(classes, columns, sizeof columns)];
}

stapes_status_t stapes_enrollment_open(stapes_enrollment_t *self, const stapes_encoder_t *encoder,
                                       const stapes_storage_t *storage) {
    uint32_t used_bytes = RECORD_HEAD_BYTES + 4 * encoder->dims;
    self->encoder = encoder;
    self->storage = storage;
    self->record_bytes = (used_bytes + WRITE_UNIT_BYTES - 1) & ~(WRITE_UNIT_BYTES - 1);
    self->bank_bytes = storage ? storage->pages / 2 * storage->page_bytes : 0;
    self->slot_count = 0;
    if (self->bank_bytes > HEADER_BYTES) {
        uint32_t room_bytes = self->bank_bytes - HEADER_BYTES;
        self->slot_count = lesser(room_bytes / self->record_bytes, NO_SLOT);
    }
    bool unfit = storage && (storage->page_bytes % WRITE_UNIT_BYTES ||
                             self->slot_count <= encoder->most_classes);
    self->status = unfit ? STAPES_BAD_STORAGE : scan(self);
    return (stapes_status_t)self->status;
}

stapes_status_t stapes_enrollment_add(stapes_enrollment_t *self, const char *name,
                                      const int8_t *embedding) {
    char copy[STAPES_NAME_BYTES];
    uint32_t number = 0;
    stapes_status_t status = find(self, name, copy, &number);
    bool is_new = status == STAPES_NO_SUCH_CLASS;
    if (is_new) {
        for (number = 0; self->slots[number] != NO_SLOT;)
            if (++number == self->encoder->most_classes) return STAPES_TOO_MANY_CLASSES;
    } else if (status) {
        return status;
    } else if (self->record.examples == STAPES_MOST_EXAMPLES) {
        return STAPES_TOO_MANY_EXAMPLES;
    }
    if (self->next_slot == self->slot_count && !move(self, NO_CLASS)) return failed(self);
    hear(self, embedding);
    if (is_new)
        start_record(self, number, copy);
    else if (!load_checked(self, number))
        return failed(self);
    stapes_add_direction(self->record.sum, self->heard, self->encoder->dims);
    self->record.examples++;
    if (!put_record(self, self->bank, self->next_slot)) return failed(self);
    self->slots[number] = (uint16_t)self->next_slot++;
    return STAPES_OK;
}

stapes_status_t stapes_enrollment_remove(stapes_enrollment_t *self, const char *name) {
    char copy[STAPES_NAME_BYTES];
    uint32_t number = 0;
    stapes_status_t status = find(self, name, copy, &number);
    if (status) return status;
    return move(self, number) ? STAPES_OK : failed(self);
}

stapes_status_t stapes_enrollment_reset(stapes_enrollment_t *self) {
    if (!self->storage || self->status == STAPES_BAD_STORAGE) return STAPES_BAD_STORAGE;
    if (scan(self) == STAPES_STORAGE_FAILED) return failed(self);
    use_shipped(self);
    self->status = STAPES_OK;
    return move(self, NO_CLASS) ? STAPES_OK : failed(self);
}

stapes_status_t stapes_enrollment_match(stapes_enrollment_t *self, const int8_t *embedding,
                                        stapes_match_t *match, int16_t *scores) {
    match->name = NULL;
    match->nearest = -1;
    match->score = INT16_MIN;
    match->threshold = INT16_MAX;
    if (self->status) return (stapes_status_t)self->status;
    const stapes_encoder_t *encoder = self->encoder;
    hear(self, embedding);
    uint32_t classes = 0;
    for (uint32_t number = 0; number < encoder->most_classes; number++)
        if (self->slots[number] != NO_SLOT) classes++;
    for (uint32_t number = 0; number < encoder->most_classes; number++) {
        int16_t score = INT16_MIN, threshold = INT16_MAX;
        if (self->slots[number] != NO_SLOT) {
            if (!load(self, number)) return STAPES_STORAGE_FAILED;
            stapes_direction(self->record.sum, encoder->dims, self->prototype);
            score = stapes_cosine(self->heard, self->prototype, encoder->dims);
            threshold = stapes_enrollment_threshold(encoder, self->record.examples, classes);
        }
        self->thresholds[number] = threshold;
        if (scores) scores[number] = score;
        if (score > match->score) {
            match->score = score;
            match->threshold = threshold;
            match->nearest = (int32_t)number;
        }
    }
    if (match->score < match->threshold) return STAPES_OK;
    if (!load(self, (uint32_t)match->nearest)) return STAPES_STORAGE_FAILED;
    match->name = self->record.name;
    return STAPES_OK;
}

stapes_status_t stapes_enrollment_class(stapes_enrollment_t *self, uint32_t number,
                                        stapes_class_t *found) {
    if (self->status) return (stapes_status_t)self->status;
    if (number >= self->encoder->most_classes || self->slots[number] == NO_SLOT)
        return STAPES_NO_SUCH_CLASS;
    if (!load(self, number)) return STAPES_STORAGE_FAILED;
    found->name = self->record.name;
    found->examples = self->record.examples;
    found->sum = self->record.sum;
    return STAPES_OK;
}
