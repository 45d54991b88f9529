# One instruction of each shape that the libraries may lack.
	vzeroupper; vzeroall; femms; endbr64
	vaddpd %ymm1, %ymm0, %ymm0; vmovapd %ymm0, 64(%rsp); vmovapd 1(%rip), %ymm9; vmovups %fs:8(,%r9,4), %xmm1
	vaddps 8(%eax), %ymm1, %ymm2; vpshufd $1, 4096(%r13), %ymm1; vpsrlq $3, %ymm1, %ymm2; vcmpltpd %ymm1, %ymm2, %ymm3
	vgatherdpd %ymm1, 8(%rax,%xmm2,8), %ymm3; vblendvpd %ymm1, (%rax), %ymm2, %ymm3; vldmxcsr (%rsp)
	vmovq %xmm1, %rbx; vmovd %xmm9, %r13d; vmovq %xmm1, %xmm3; vmovq %xmm1, (%rbx); vmovq %rbx, %xmm1; vmovq %xmm17, %rbp
	vpextrq $1, %xmm1, %r12; vpextrw $1, %xmm1, %ebp; vextractps $1, %xmm1, %r15d; vpinsrw $1, %ebx, %xmm1, %xmm2
	vcvttsd2si %xmm1, %r14; vcvtsd2usi %xmm1, %rbx; vcvttpd2udq %zmm1, %ymm3; vmovmskpd %ymm1, %ebx; vpmovmskb %ymm1, %r12d
	vpcmpistri $0, %xmm1, %xmm2; kmovq %k1, %rbx; kmovw %ebx, %k1; kshiftlw $1, %k1, %k2; kortestw %k1, %k2
	andn %rax, %rcx, %rbx; blsr %rax, %r12; bzhi %rax, %rcx, %rbp; pdep (%rax), %rcx, %r15; mulx %rax, %rbx, %rbp
	rorx $3, %rax, %r13; shlx %rax, %rcx, %rbx; adcx %rax, %r12; adox (%rax), %rbx
	vaddpd 64(%rsp){1to8}, %zmm30, %zmm31{%k1}{z}; vaddpd {rn-sae}, %zmm1, %zmm2, %zmm3; vpternlogd $1, 8(%rax), %zmm1, %zmm2
	vprold $1, %zmm1, %zmm2; vpdpbusd %zmm1, %zmm2, %zmm3; vdpbf16ps %zmm1, %zmm2, %zmm3; vpscatterdd %zmm1, (%rax,%zmm2){%k1}
	vaddph %zmm1, %zmm2, %zmm3; vfmadd132ph (%rax), %zmm2, %zmm3; vcvtsh2si %xmm1, %rbx; vmovw %xmm1, %ebp; vcvtph2dq %ymm1, %zmm3
	ldtilecfg (%rax); tileloadd (%rax,%rcx), %tmm1; tdpbf16ps %tmm1, %tmm2, %tmm3; tilerelease
	vfmaddpd %ymm1, (%rax), %ymm2, %ymm3; vprotd $1, %xmm1, %xmm2; vphaddbw %xmm1, %xmm2; bextr $1, %rax, %rbx; blcfill %rax, %r12
	sha256rnds2 %xmm1, %xmm2; sha1rnds4 $1, (%rax), %xmm2; gf2p8affineqb $1, %xmm1, %xmm2; pfadd 8(%rax), %mm1; prefetch (%rax)
	rdseed %r12; rdpid %rbx; rdsspq %rbp; incsspq %rax; rdpkru; clwb (%rax); movdir64b (%rax), %rcx; serialize; pop (%rax)
