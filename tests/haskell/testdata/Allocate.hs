{-# LANGUAGE BangPatterns #-}
-- Allocates in three ways, in turns of uneven length, and prints the bytes of each by the thread's own counter.
module Main (main, boxes, pairs, buffers) where

import Control.Concurrent
import Control.Monad
import Data.IORef
import Data.Int
import Foreign.ForeignPtr
import Foreign.Ptr
import System.Environment
import System.Mem

{-# NOINLINE boxes #-}
boxes :: IORef Int -> Int -> IO ()
boxes !_ 0 = pure ()
boxes cell n = writeIORef cell n >> boxes cell (n - 1)

{-# NOINLINE pairs #-}
pairs :: IORef (Int, Int) -> Int -> IO ()
pairs !_ 0 = pure ()
pairs cell n = writeIORef cell (n, n) >> pairs cell (n - 1)

{-# NOINLINE buffers #-}
buffers :: IORef (ForeignPtr ()) -> Int -> IO ()
buffers cell size = mallocForeignPtrBytes size >>= writeIORef cell

counted :: IORef Int64 -> IO () -> IO ()
counted total action = do
  before <- getAllocationCounter
  action
  after <- getAllocationCounter
  atomicModifyIORef' total (\bytes -> (bytes + before - after, ()))

main :: IO ()
main = do
  [threads, turns, size] <- map read <$> getArgs
  totals@[ofBoxes, ofPairs, ofBuffers] <- replicateM 3 (newIORef 0)
  done <- newEmptyMVar
  forM_ [1 .. threads] $ \thread -> forkOn thread $ do
    (box, pair, buffer) <- (,,) <$> newIORef 0 <*> newIORef (0, 0) <*> (newIORef =<< newForeignPtr_ nullPtr)
    forM_ [1 .. turns] $ \turn -> do
      let n = 1000 + turn * turn `mod` 7919
      counted ofBoxes (boxes box (5 * n))
      counted ofPairs (pairs pair n)
      counted ofBuffers (buffers buffer size)
    putMVar done ()
  replicateM_ threads (takeMVar done)
  mapM_ (print <=< readIORef) totals
