{-# LANGUAGE BangPatterns #-}
-- Call chains that the tests know. Usage: chains MODE MILLISECONDS
-- Each function does something after its call, so that its frame stays on the stack.
-- The functions of the chains, but for `unexported`, are exported, since GHC gives symbols to exported names only.
module Main
  ( main, outer, middle, burn, descend, deep, transaction, guarded, handler, lazily, wide, square
  , viaUnsafe, viaSafe, viaBrief, viaCallback, calledBack, worker, churn, exposed
  , lockBoth, awaitFlag, nap, sink
  ) where

import Control.Concurrent
import Control.Exception
import Control.Monad
import Data.Bits
import Foreign.Ptr
import GHC.Conc
import System.CPUTime
import System.Environment
import System.IO
import System.IO.Unsafe
import System.Mem

foreign import ccall unsafe "c_outer" cUnsafe :: Int -> IO Int
foreign import ccall safe "c_outer" cSafe :: Int -> IO Int
foreign import ccall safe "c_calls_back" cCallsBack :: FunPtr (Int -> IO Int) -> Int -> IO Int
foreign import ccall unsafe "c_spoil_and_burn" cSpoil :: Int -> Int -> IO Int
foreign import ccall safe "usleep" usleep :: Int -> IO Int
foreign import ccall "wrapper" wrap :: (Int -> IO Int) -> IO (FunPtr (Int -> IO Int))

burn :: Int -> Int
burn n = go n 1
  where
    -- It uses n, or GHC would make it a top-level function that has no symbol.
    go :: Int -> Int -> Int
    go 0 !x = x
    go i !x = go (i - 1) ((x * 31 `xor` i) + n)
{-# NOINLINE burn #-}

middle :: Int -> Int
middle n = burn n + 1
{-# NOINLINE middle #-}

outer :: Int -> Int
outer n = middle n * 3
{-# NOINLINE outer #-}

-- The three arguments are live across the call, so 3,000 frames fill several chunks.
descend :: Int -> Int -> Int -> Int -> Int
descend 0 n a b = outer n + a + b
descend d n a b = (descend (d - 1) n (a + 1) (b + 2) * a) `xor` b + d
{-# NOINLINE descend #-}

deep :: Int -> Int -> Int
deep depth n = descend depth (2 * n) 1 2 + 1
{-# NOINLINE deep #-}

-- Evaluates `outer` inside a thunk, under an update frame.
lazily :: Int -> IO Int
lazily n = do
  box <- newMVar (outer n)
  x <- takeMVar box
  return $! x + 1
{-# NOINLINE lazily #-}

-- With more than 58 words live across its call, the frame is a RET_BIG.
wide :: Int -> IO Int
wide n = do
  [a0, a1, a2, a3, a4, a5, a6, a7, b0, b1, b2, b3, b4, b5, b6, b7, c0, c1, c2, c3, c4, c5,
   c6, c7, d0, d1, d2, d3, d4, d5, d6, d7, e0, e1, e2, e3, e4, e5, e6, e7, f0, f1, f2, f3,
   f4, f5, f6, f7, g0, g1, g2, g3, g4, g5, g6, g7, h0, h1, h2, h3, h4, h5, h6, h7] <- replicateM 64 (evaluate n)
  !x <- return $! outer n
  return $! length (show [a0, a1, a2, a3, a4, a5, a6, a7, b0, b1, b2, b3, b4, b5, b6, b7, c0, c1, c2, c3, c4, c5,
    c6, c7, d0, d1, d2, d3, d4, d5, d6, d7, e0, e1, e2, e3, e4, e5, e6, e7, f0, f1, f2, f3,
    f4, f5, f6, f7, g0, g1, g2, g3, g4, g5, g6, g7, h0, h1, h2, h3, h4, h5, h6, h7, x])
{-# NOINLINE wide #-}

-- GMP has assembly without CFI, and frames of many pages.
square :: Integer -> Int
square x = fromInteger ((x * x) `rem` (x - 1)) + 1
{-# NOINLINE square #-}

transaction :: TVar Int -> Int -> IO Int
transaction v n = do
  x <- atomically ((retry `orElse` (readTVar v >>= \y -> return $! outer (n + y))) `catchSTM` \Overflow -> return 0)
  return $! x + 1
{-# NOINLINE transaction #-}

handler :: Int -> ArithException -> IO Int
handler n _ = return $! outer n + 1
{-# NOINLINE handler #-}

guarded :: Int -> IO Int
guarded n = do
  x <- (throwIO Overflow `catch` handler n) `finally` return ()
  return $! x + 1
{-# NOINLINE guarded #-}

viaUnsafe, viaSafe, viaBrief, viaCallback, calledBack, worker :: Int -> IO Int
viaUnsafe n = cUnsafe n >>= \x -> return $! x + 1
{-# NOINLINE viaUnsafe #-}
viaSafe n = cSafe n >>= \x -> return $! x + 2
{-# NOINLINE viaSafe #-}
-- Spends its time entering and leaving the call.
viaBrief n = if n < 1000 then return n else cSafe 1 >> viaBrief (n - 1000)
{-# NOINLINE viaBrief #-}
viaCallback n = bracket (wrap calledBack) freeHaskellFunPtr (`cCallsBack` n) >>= \x -> return $! x + 3
{-# NOINLINE viaCallback #-}
calledBack n = (return $! outer n) >>= \x -> viaSafe (n + (x .&. 1)) >>= \y -> return $! y + 4
{-# NOINLINE calledBack #-}
worker n = return $! outer n + 5
{-# NOINLINE worker #-}

unexported :: Int -> Int
unexported n = outer n + 6
{-# NOINLINE unexported #-}

exposed :: Int -> Int
exposed n = unexported n + 7
{-# NOINLINE exposed #-}

-- Major collections move small stacks, also those of threads that are in safe calls.
churn :: IO ()
churn = forever (performMajorGC >> usleep 1000 >> yield)
{-# NOINLINE churn #-}

lockBoth :: MVar () -> MVar () -> IO () -> IO Int
lockBoth first second between = takeMVar first >> between >> takeMVar second >> (return $! 1)
{-# NOINLINE lockBoth #-}

awaitFlag :: TVar Bool -> IO Int
awaitFlag flag = atomically (readTVar flag >>= \set -> unless set retry) >> return 1
{-# NOINLINE awaitFlag #-}

nap :: Int -> IO Int
nap n = threadDelay n >> return n
{-# NOINLINE nap #-}

sink :: Int -> MVar Int -> IO Int
sink depth never = if depth == 0 then readMVar never else sink (depth - 1) never >>= \x -> return $! x * 3 + depth
{-# NOINLINE sink #-}

-- Prints each thread's label and id, and then "ready".
deadlock :: IO ()
deadlock = do
  [a, b, full] <- replicateM 3 (newMVar ())
  flag <- newTVarIO False
  never <- newEmptyMVar
  shared <- unsafeInterleaveIO (sink 5000 never)
  let labelled name action = do
        thread <- forkIO (action >>= print)
        labelThread thread name >> putStrLn (name ++ " " ++ show thread) >> return thread
      settle threads = mapM threadStatus threads >>= \states -> when (ThreadRunning `elem` states) (yield >> settle threads)
      bothTaken = mapM isEmptyMVar [a, b] >>= \taken -> unless (and taken) (yield >> bothTaken)
  threads <- sequence
    [ labelled "left" (lockBoth a b bothTaken), labelled "right" (lockBoth b a bothTaken)
    , labelled "flag" (awaitFlag flag), labelled "put" (putMVar full () >> return 0)
    , labelled "deep" (evaluate shared) ]
  settle threads
  late <- labelled "late" (evaluate shared)
  settle [late]
  putStrLn "ready" >> hFlush stdout
  nap 300000000 >>= print
  -- The runtime would end threads that nothing refers to.
  mapM_ killThread (late : threads)

main :: IO ()
main = do
  mode : budget : _ <- getArgs
  let repeatedly action = loop 8000000
        where
          loop n = do
            _ <- action n >>= evaluate
            used <- getCPUTime
            when (used < read budget * 1000000000) (loop (n + 1))
      inThreads action = do
        done <- newEmptyMVar
        forM_ [0, 1] $ \capability -> forkOn capability (repeatedly action `finally` putMVar done ())
        replicateM_ 2 (takeMVar done)
      underGC run = forkIO churn >> run
      withGC action n = action n <* performMajorGC
  case words mode of
    ["plain"] -> repeatedly (return . outer)
    ["exposed"] -> repeatedly (return . exposed)
    ["lazy"] -> repeatedly lazily
    ["deep", depth] -> repeatedly (return . deep (read depth))
    ["wide"] -> repeatedly wide
    ["gmp"] -> repeatedly (\n -> return (square (bit (n `div` 30) - toInteger n)))
    ["stm"] -> newTVarIO 0 >>= repeatedly . transaction
    ["exception"] -> repeatedly guarded
    ["threads"] -> inThreads (withGC worker)
    ["unsafe"] -> repeatedly (withGC viaUnsafe)
    ["safe"] -> underGC (inThreads viaSafe)
    ["brief"] -> repeatedly viaBrief
    ["callback"] -> underGC (repeatedly viaCallback)
    ["spoil", damage] -> repeatedly (cSpoil (read damage) . (`div` 20))
    ["busy"] -> putStrLn "ready" >> hFlush stdout >> repeatedly (return . outer . (* 100))
    ["collect"] -> do
      let kept = [1 .. 50000 :: Int]
      never <- newEmptyMVar
      sleeper <- forkIO (sink 1 never >>= print)
      evaluate (sum kept) >> yield >> putStrLn "ready" >> hFlush stdout
      -- A busy machine preempts a program where it reads its clock, so that is seldom done.
      repeatedly (\n -> replicateM_ 1000 performMajorGC >> return (n + head kept))
      killThread sleeper
    ["deadlock"] -> deadlock
    _ -> fail ("unknown mode " ++ mode)
