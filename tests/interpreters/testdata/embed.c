/* A program that has Perl through libperl. */
#include <EXTERN.h>
#include <perl.h>

int main(int argc, char **argv, char **environment)
{
	PERL_SYS_INIT3(&argc, &argv, &environment);
	PerlInterpreter *my_perl = perl_alloc();
	perl_construct(my_perl);
	return perl_parse(my_perl, NULL, argc, argv, NULL) || perl_run(my_perl);
}
