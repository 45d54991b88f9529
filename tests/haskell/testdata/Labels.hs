{-# LANGUAGE BangPatterns #-}
-- Two labelled threads split the work three to one, a third is in a safe call, and the main thread has no label.
module Main (main, pay, browse, unlabelled) where

import Control.Concurrent
import Control.Exception
import Control.Monad
import Data.List (foldl')
import Foreign.C
import GHC.Conc (labelThread)
import System.Environment

foreign import ccall safe "usleep" usleep :: CUInt -> IO CInt

burn :: Int -> Integer
burn n = foldl' (\total i -> (total * 31 + i) `mod` 1000003) 0 [1 .. toInteger n]
{-# NOINLINE burn #-}

pay, browse, unlabelled :: Int -> IO ()
pay !n = evaluate (burn n) >>= \total -> when (total < 0) (print 1)
{-# NOINLINE pay #-}
browse !n = evaluate (burn n) >>= \total -> when (total < 0) (print 2)
{-# NOINLINE browse #-}
unlabelled !n = evaluate (burn n) >>= \total -> when (total < 0) (print 3)
{-# NOINLINE unlabelled #-}

main :: IO ()
main = do
  [n] <- map read <$> getArgs
  done <- newEmptyMVar
  let labelled name work = forkIO (myThreadId >>= (`labelThread` name) >> work >> putMVar done ())
  _ <- labelled "pay" (pay (3 * n))
  _ <- labelled "browse" (browse n)
  _ <- labelled (replicate 100 'x') (replicateM_ 10 (usleep 2000))
  unlabelled (n + 1)
  replicateM_ 3 (takeMVar done)
