-- Posts 300 entries through an unsafe call, rests three times in a safe one, and computes. Usage: ledger ROUNDS
module Main (main, post, postAll, rest, audit, balance) where

import Control.Exception
import Control.Monad
import Data.Bits
import Foreign.C
import System.Environment

foreign import ccall unsafe "write_entry" writeEntry :: CInt -> IO CInt
foreign import ccall safe "doze" doze :: CInt -> IO CInt

post :: CInt -> IO CInt
post amount = writeEntry amount >>= \written -> return $! written + 1
{-# NOINLINE post #-}

postAll :: CInt -> IO CInt
postAll 0 = return 0
postAll left = post 7 >>= \posted -> postAll (left - 1) >>= \others -> return $! posted + others
{-# NOINLINE postAll #-}

rest :: CInt -> IO CInt
rest milliseconds = doze milliseconds >>= \result -> return $! result + 1
{-# NOINLINE rest #-}

balance :: Int -> Int -> Int
balance 0 total = total
balance entry total = balance (entry - 1) $! total * 31 `xor` entry
{-# NOINLINE balance #-}

audit :: Int -> Int
audit rounds = balance rounds 1 * 3
{-# NOINLINE audit #-}

main :: IO ()
main = do
  [rounds] <- getArgs
  _ <- postAll 300
  replicateM_ 3 (rest 50)
  void (evaluate (audit (read rounds)))
