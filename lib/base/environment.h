/* Settings from environment variables, as people type them: in any letter case, with stray spaces,
 * and sizes with or without a unit (65536, 64k, 64KiB, 0.5 MB; all units are powers of 1024).
 *
 * Each call leaves *value alone if the variable is unset or blank. It returns false, after a line
 * on standard error that names the variable and the cause, if the text is not valid. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

bool cogo_environment_number(const char *variable, uint64_t least, uint64_t most, uint64_t *value);
bool cogo_environment_size(const char *variable, uint64_t least, uint64_t most, uint64_t *value);
bool cogo_environment_flag(const char *variable, bool *value);
/* Stores the index of the word that the variable holds. NULL entries are passed over. `cause` is as
 * for cogo_environment_reject. */
bool cogo_environment_word(const char *variable, const char *const *words, size_t count,
                           const char *cause, int *index);

/* Prints that the variable's value `cause` ("is not a signal"), and returns false. */
bool cogo_environment_reject(const char *variable, const char *cause);
