open Effect
open Effect.Deep

type _ Effect.t += Yield : unit Effect.t

external call_back : (unit -> unit) -> unit = "call_back"
external spin_in_c : unit -> unit = "spin_in_c"
external spin_without_alloc : unit -> unit = "spin_in_c" [@@noalloc]

(* Each function does something after its call, so that none is a jump. *)
let calls = ref 0
let repeat work = while Sys.time () < 0.5 do work () done [@@inline always]

let[@inline never] spin () = for i = 1 to 1_000_000 do ignore (Sys.opaque_identity i) done
let[@inline never] plain () = repeat spin; incr calls
let[@inline never] in_c () = repeat spin_in_c; incr calls
let[@inline never] no_alloc () = repeat (fun () -> spin_without_alloc ()); incr calls
let[@inline never] callback () = call_back plain; incr calls

let[@inline never] allocates () =
  repeat (fun () -> ignore (Sys.opaque_identity (List.init 100_000 string_of_int)));
  incr calls

let[@inline never] handle body =
  try_with body ()
    { effc = (fun (type a) (e : a Effect.t) ->
        match e with Yield -> Some (fun (k : (a, _) continuation) -> continue k ()) | _ -> None) };
  incr calls

let[@inline never] resumed () = perform Yield; plain (); incr calls
let[@inline never] inner () = handle resumed; incr calls
let[@inline never] fibers () = handle inner; incr calls
let[@inline never] yields () = repeat (fun () -> for _ = 1 to 10_000 do perform Yield done); incr calls
let[@inline never] switches () = handle yields; incr calls
let[@inline never] domain () = Domain.join (Domain.spawn plain); incr calls

let () =
  List.assoc Sys.argv.(1)
    [ "plain", plain; "in_c", in_c; "no_alloc", no_alloc; "callback", callback; "allocates", allocates;
      "fibers", fibers; "switches", switches; "domain", domain ] ();
  incr calls
