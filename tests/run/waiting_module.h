#pragma once

/* The constructor sends a byte on this descriptor, and waits for one. */
enum { MODULES_SOCKET = 99 };
