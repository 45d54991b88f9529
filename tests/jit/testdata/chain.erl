% Spins under a known chain, in compiled code and in a built-in function.
-module(chain).
-export([main/0]).

main() -> outer(), halt().
outer() -> [middle()].
middle() -> {spin(element(1, statistics(runtime)) + 600)}.

spin(Until) ->
    erlang:md5(binary:copy(<<0>>, 30000 + count(20000, 0))),
    case element(1, statistics(runtime)) < Until of true -> spin(Until); false -> ok end.

count(0, Sum) -> Sum;
count(N, Sum) -> count(N - 1, (Sum * 31 + N) band 255).
