# Stops a program at random, logs what caller() says, and calls getppid for the recorder to see.
package Stops;
use strict;
use Time::HiRes qw(setitimer ITIMER_VIRTUAL);

open my $log, '>', $ENV{STOPS} or die "$!";

sub stop {
    my (@calls, $line);
    for (my $i = 0; my @call = caller $i; $i++) {
        my $is_eval = $call[3] eq '(eval)';
        next if $is_eval && !defined $call[6];
        unshift @calls, ($is_eval ? '<main>' : $call[3]) . ":$line" if $i;
        $line = $call[2];
    }
    syswrite $log, join(';', "<main>:$line", @calls) . "\n";
    getppid;
}

INIT {
    # The first stack in an interpreter that the recorder has not met is native.
    getppid;
    select undef, undef, undef, 0.5;
    $SIG{VTALRM} = \&stop;
    setitimer ITIMER_VIRTUAL, 0.004, 0.004;
}

END { setitimer ITIMER_VIRTUAL, 0 }

1;
