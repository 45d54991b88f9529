-- A server with many idle connections, a few threads that are stuck, and some that only look it.
--
--   server CONNECTIONS [busy]
--
-- It prints "LABEL ThreadId N" for each thread of note and then "ready". After a line of input it wakes all that are
-- not stuck, and prints "woken" once they have all ended.
module Main where

import Control.Concurrent
import Control.Exception
import Control.Monad
import Data.IORef
import Foreign.StablePtr
import GHC.Conc hiding (withMVar)
import System.Environment
import System.IO
import System.IO.Unsafe
import System.Mem

data Gate = Shut | Open deriving Eq

connection :: MVar Int -> IO ()
connection inbox = takeMVar inbox >>= \n -> when (n < 0) (print n)
{-# NOINLINE connection #-}

awaitGates :: [TVar Gate] -> IO ()
awaitGates gates = atomically (mapM readTVar gates >>= \states -> when (all (== Shut) states) retry) >> hFlush stdout
{-# NOINLINE awaitGates #-}

-- The planted fault: two transfers that take the same two locks in opposite orders.
transfer :: MVar () -> MVar () -> IO ()
transfer from to = withMVar from $ \_ -> awaitTaken to >> withMVar to return
  where awaitTaken lock = isEmptyMVar lock >>= \taken -> unless taken (yield >> awaitTaken lock)
{-# NOINLINE transfer #-}

sink :: Int -> MVar Int -> IO Int
sink 0 bottom = readMVar bottom
sink n bottom = sink (n - 1) bottom >>= \m -> return $! m + n
{-# NOINLINE sink #-}

global :: MVar Int
global = unsafePerformIO newEmptyMVar
{-# NOINLINE global #-}

-- churn is all that knows of an MVar, and passes it from one fresh closure to the next.
churn :: IORef Bool -> [MVar Int] -> IO ()
churn stop held = readIORef stop >>= \done ->
  if done then mapM_ (`putMVar` 0) (take 1 held) else evaluate (renew held) >>= churn stop
  where renew boxes = let fresh = reverse boxes in length fresh `seq` fresh
{-# NOINLINE churn #-}

settle :: [ThreadId] -> IO ()
settle = mapM_ wait where wait t = threadStatus t >>= \s -> when (s == ThreadRunning) (yield >> wait t)

main :: IO ()
main = do
  count : modes <- getArgs
  ids <- newIORef []
  finished <- newQSemN 0
  let named label action = do
        thread <- forkIO action
        -- As under a supervisor, which keeps the runtime from ending those that are stuck.
        modifyIORef ids (thread :)
        putStrLn (label ++ " " ++ show thread)
      idle label action = named label (action >> signalQSemN finished 1)

  inboxes <- replicateM (read count) newEmptyMVar
  connections <- mapM (forkIO . connection) inboxes
  gates <- replicateM 40 (newTVarIO Shut)
  idle "two-gates" (awaitGates (take 2 gates))
  idle "all-gates" (awaitGates gates)
  idle "global" (connection global)
  stable <- newEmptyMVar >>= \box -> idle "stable" (connection box) >> newStablePtr box
  outer <- newEmptyMVar
  newEmptyMVar >>= \inner -> idle "second" (connection inner) >> idle "first" (connection outer >> putMVar inner 0)
  bottom <- newEmptyMVar
  unsafeInterleaveIO (sink 20000 bottom) >>= \thunk -> do
    idle "deep" (void (evaluate thunk))
    readIORef ids >>= settle
    idle "behind-deep" (void (evaluate thunk))
  named "asleep" (threadDelay 1000000000)

  join (liftM2 (\a b -> named "stuck-left" (transfer a b) >> named "stuck-right" (transfer b a)) (newMVar ()) (newMVar ()))
  newTVarIO Shut >>= \gate -> named "stuck-gate" (awaitGates [gate])
  newEmptyMVar >>= unsafeInterleaveIO . sink 1 >>= \thunk -> do
    named "stuck-owner" (void (evaluate thunk))
    readIORef ids >>= settle
    named "stuck-behind" (void (evaluate thunk))

  stop <- newIORef False
  churned <- newEmptyMVar
  idle "churned" (connection churned)
  readIORef ids >>= settle . (connections ++)
  start <- newEmptyMVar
  _ <- forkIO (takeMVar start >> churn stop (replicate 100 churned))
  let busy = "busy" `elem` modes
  when busy (putMVar start ())
  performMajorGC
  putStrLn "ready" >> hFlush stdout

  _ <- getLine
  writeIORef stop True >> unless busy (putMVar start ())
  box <- deRefStablePtr stable
  mapM_ (`putMVar` 0) ([global, box, outer, bottom] ++ inboxes)
  atomically (mapM_ (`writeTVar` Open) (take 1 gates))
  waitQSemN finished 9
  putStrLn "woken" >> hFlush stdout
  _ <- getLine
  readIORef ids >>= mapM_ killThread
