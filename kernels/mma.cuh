// Tensor-core instructions. With g = lane / 4 and q = lane % 4, a lane holds
//   of A (16 x K): registers 0 and 2 from row g, 1 and 3 from row g + 8; 0 and 1 are the q-th
//                  four bytes of the row's first half, 2 and 3 of its second half;
//   of B (K x 8):  column g; register 0 is the q-th four bytes of its first half, 1 of its second;
//   of C (16 x 8): entry f at row g + 8 * (f / 2), column 2 * q + f % 2.
// The tests' CPU emulation supplies its own versions.
#pragma once
#include "common.cuh"

#ifdef __CUDA_ARCH__
#define MMA_OPERANDS(kind) \
  : "+" kind(c[0]), "+" kind(c[1]), "+" kind(c[2]), "+" kind(c[3]) \
  : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1)
#define MMA_REGISTERS " {%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};"

// K = 32 bytes. Cards before sm_80 never launch the kernel that calls these two.
INLINE void mma_unsigned(int (&c)[4], const u32* a, u32 b0, u32 b1) {
#if __CUDA_ARCH__ >= 800
  asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32" MMA_REGISTERS MMA_OPERANDS("r"));
#endif
}

// The same with signed bytes in B.
INLINE void mma_signed(int (&c)[4], const u32* a, u32 b0, u32 b1) {
#if __CUDA_ARCH__ >= 800
  asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32" MMA_REGISTERS MMA_OPERANDS("r"));
#endif
}

// K = 16 halves. sm_75 takes the two halves of K one after the other.
INLINE void mma_half(float (&c)[4], const u32* a, u32 b0, u32 b1) {
#if __CUDA_ARCH__ >= 800
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32" MMA_REGISTERS MMA_OPERANDS("f"));
#else
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3},{%4,%5},{%8},{%0,%1,%2,%3};\n"
               "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3},{%6,%7},{%9},{%0,%1,%2,%3};"
               MMA_OPERANDS("f"));
#endif
}
#endif
