-- Usage: grove harvest|prune MILLISECONDS
module Main (main) where

import Control.Exception
import Control.Monad
import Data.Maybe
import Grove
import System.CPUTime
import System.Environment

main :: IO ()
main = do
  [mode, budget] <- getArgs
  let work = if mode == "harvest" then harvest else fromJust . prune
      loop n = do
        _ <- evaluate (work n + length (plant n))
        used <- getCPUTime
        when (used < read budget * 1000000000) (loop (n + 1))
  putStrLn "ready"
  loop 8000000
