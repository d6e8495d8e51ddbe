/* Stands before the real header, so that no checked code reaches the kernel. */
#pragma once

#define arch_syscall unused_syscall
#include_next "arch/cpu.h"
#undef arch_syscall

long arch_syscall(long number, long a, long b, long c, long d, long e, long f);
