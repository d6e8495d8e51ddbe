/* Says that the including file suits branch target identification and pointer authentication.
 * Without the note the linker would turn them off for the whole library. */
    .section .note.gnu.property, "a"
    .p2align 3
    .long 4, 16, 5 /* the sizes of the name and the property; NT_GNU_PROPERTY_TYPE_0 */
    .asciz "GNU"
    .long 0xc0000000, 4, 3, 0 /* GNU_PROPERTY_AARCH64_FEATURE_1_AND: BTI and PAC */
