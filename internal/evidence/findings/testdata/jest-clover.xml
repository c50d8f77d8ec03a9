<?xml version="1.0" encoding="UTF-8"?>
<coverage generated="1798216124746" clover="3.2.0">
  <project timestamp="1798216124746" name="All files">
    <metrics statements="5" coveredstatements="4" conditionals="2" coveredconditionals="1" methods="2" coveredmethods="2" elements="9" coveredelements="7" complexity="0" loc="5" ncloc="5" packages="1" files="1" classes="1"/>
    <file name="cart.js" path="/src/src/cart.js">
      <metrics statements="5" coveredstatements="4" conditionals="2" coveredconditionals="1" methods="2" coveredmethods="2"/>
      <line num="1" count="1" type="stmt"/>
      <line num="2" count="1" type="stmt"/>
      <line num="3" count="1" type="cond" truecount="1" falsecount="1"/>
      <line num="4" count="0" type="stmt"/>
      <line num="6" count="1" type="stmt"/>
    </file>
  </project>
</coverage>
