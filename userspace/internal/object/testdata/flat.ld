/* One segment holds everything, the headers too. */
PHDRS { all PT_LOAD FILEHDR PHDRS; dynamic PT_DYNAMIC; }
SECTIONS {
	. = SIZEOF_HEADERS;
	.text : { *(.text*) } :all
	.dynamic : { *(.dynamic) } :all :dynamic
	.data : { *(.data) } :all
}
