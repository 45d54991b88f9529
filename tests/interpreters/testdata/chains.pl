# Each case spends its time under a known chain of calls.
use strict;
use utf8;

sub time_left { (times)[0] < 0.6 }

sub spin {
    my $sum = 0;
    $sum = ($sum * 31 + $_) % 1000003 for 1 .. 20000;
    return $sum;
}

package Ledger {
    sub post { main::spin() + 1 }
}

sub method { Ledger->post while time_left() }

sub sorting { my @sorted = sort { spin(); $a <=> $b } 3, 1, 2 while time_left() }

sub compare { spin(); $a <=> $b }
sub named_sorting { my @sorted = sort compare 3, 1, 2 while time_left() }

sub callback {
    require List::Util;
    List::Util::first(sub { eval { spin() }; 0 }, 1 .. 3) while time_left();
}

package Slow {
    sub TIESCALAR { bless [] }
    sub FETCH { main::spin() }
}

sub magic {
    tie my $value, 'Slow';
    my $copy = $value while time_left();
}

sub evaluate { eval 'spin() + 1' while time_left() }

sub descend { ($_[0] > 1 ? descend($_[0] - 1) : spin()) + 1 }
sub deep { descend(700) while time_left() }

sub 计算 { spin() + 1 }
sub größe { 计算() while time_left() }
sub unicode { größe() }

sub left { spin() while time_left() }
sub right { spin() while time_left() }

sub threads {
    require threads;
    $_->join for threads->create(\&left), threads->create(\&right);
}

sub even { spin() + 1 }
sub odd { spin() + 1 }

# Each sub is compiled to the addresses of the one before, under a name that says what it calls.
sub churn {
    for (my $i = 0; time_left(); $i++) {
        my $name = $i % 2 ? 'odd' : 'even';
        eval "sub calls_$name { $name() + 1 } 1";
        main->can("calls_$name")->();
        delete $main::{"calls_$name"};
    }
}

sub doze { $| = 1; print "ready\n"; sleep 1000 }
sub hang { my @sorted = sort { doze() } 1, 2 }

main->can($ARGV[0])->();
