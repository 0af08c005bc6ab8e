# What Rust's msvc library expects of Microsoft's C runtime, and MinGW's lacks.

    .text
    .globl __chkstk
__chkstk:
    jmp ___chkstk_ms

    .data
# A panic's type descriptor points here, and nothing reads it.
    .globl "??_7type_info@@6B@"
"??_7type_info@@6B@":
    .quad 0

    .globl _fltused
_fltused:
    .long 0
