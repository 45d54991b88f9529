-- Waits has four threads wait in each way, and prints how long each function has waited by its own clock.
--
--   waits MILLISECONDS [IDLE]
--
-- With IDLE, that many threads wait first, and the others start once standard input ends. Collections go on throughout.
module Main (main, onTake, onPut, onRead, onSTM, onDelay, onInput, onBlackHole, idle) where

import Control.Concurrent
import Control.Exception
import Control.Monad
import Data.IORef
import Foreign.StablePtr
import GHC.Clock
import GHC.Conc (TVar, atomically, labelThread, newTVarIO, readTVar, retry, writeTVar)
import System.Environment
import System.IO
import System.IO.Unsafe
import System.Mem
import System.Posix.IO
import System.Posix.Types

-- Each does something after its wait, so that it has a frame.
onTake, onPut, onRead, idle :: IORef Int -> MVar () -> IO ()
onTake r m = takeMVar m >> writeIORef r 1
{-# NOINLINE onTake #-}
onPut r m = putMVar m () >> writeIORef r 2
{-# NOINLINE onPut #-}
onRead r m = readMVar m >> writeIORef r 3
{-# NOINLINE onRead #-}
idle r m = takeMVar m >> writeIORef r 4
{-# NOINLINE idle #-}

onSTM :: IORef Int -> TVar Bool -> IO ()
onSTM r v = atomically (readTVar v >>= \open -> unless open retry) >> writeIORef r 5
{-# NOINLINE onSTM #-}

onDelay, onBlackHole :: IORef Int -> Int -> IO ()
onDelay r n = threadDelay n >> writeIORef r 6
{-# NOINLINE onDelay #-}
onBlackHole r thunk = evaluate thunk >> writeIORef r 7
{-# NOINLINE onBlackHole #-}

onInput :: IORef Int -> Fd -> IO ()
onInput r fd = threadWaitRead fd >> writeIORef r 8
{-# NOINLINE onInput #-}

main :: IO ()
main = do
  milliseconds : crowd <- map read <$> getArgs
  let micros = 1000 * milliseconds
  r <- newIORef 0
  forM_ crowd $ \count -> do
    never <- newEmptyMVar
    _ <- newStablePtr never
    replicateM_ count (forkIO (idle r never))
    yield >> performGC >> performGC
    putStrLn "ready" >> hFlush stdout
    void (getContents >>= evaluate . length)
  [empty, gate, entered] <- replicateM 3 newEmptyMVar
  full <- newMVar ()
  open <- newTVarIO False
  (input, output) <- createPipe
  thunk <- unsafeInterleaveIO (putMVar entered () >> readMVar gate >> return 1)
  _ <- forkIO (void (evaluate thunk))
  takeMVar entered
  results <- forM
    [ (name, wait, label)
    | (name, wait) <-
        [ ("onTake", onTake r empty), ("onPut", onPut r full), ("onRead", onRead r gate), ("onSTM", onSTM r open)
        , ("onDelay", onDelay r micros), ("onInput", onInput r input), ("onBlackHole", onBlackHole r thunk) ]
    , label <- ["acme", "acme", "acme", "zenith"] ] $ \(name, wait, label) -> do
      result <- newEmptyMVar
      _ <- forkIO $ do
        myThreadId >>= (`labelThread` label)
        began <- getMonotonicTimeNSec
        wait
        ended <- getMonotonicTimeNSec
        putMVar result (unwords ["waited", name, show (ended - began)])
      return result
  _ <- forkIO . forever . forM_ [1 .. 20 :: Int] $ \i ->
    threadDelay 5000 >> if i == 20 && null crowd then performMajorGC else performMinorGC
  threadDelay micros
  replicateM_ 4 (putMVar empty () >> takeMVar full)
  putMVar gate () >> atomically (writeTVar open True) >> void (fdWrite output "x")
  mapM_ (takeMVar >=> hPutStrLn stderr) results
  -- Time after a wait must not be counted for it.
  threadDelay (micros `div` 4)
