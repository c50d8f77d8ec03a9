<?xml version="1.0" ?>
<!DOCTYPE coverage SYSTEM "http://cobertura.sourceforge.net/xml/coverage-04.dtd">
<coverage lines-valid="5" lines-covered="4" line-rate="0.8" branches-valid="2" branches-covered="1" branch-rate="0.5" timestamp="1798216124743" complexity="0" version="0.1">
  <sources>
    <source>/src</source>
  </sources>
  <packages>
    <package name="main" line-rate="0.8" branch-rate="0.5">
      <classes>
        <class name="cart.js" filename="src/cart.js" line-rate="0.8" branch-rate="0.5">
          <methods>
            <method name="(anonymous_0)" hits="1" signature="()V">
              <lines>
                <line number="1" hits="1"/>
              </lines>
            </method>
            <method name="(anonymous_1)" hits="1" signature="()V">
              <lines>
                <line number="2" hits="1"/>
              </lines>
            </method>
          </methods>
          <lines>
            <line number="1" hits="1" branch="false"/>
            <line number="2" hits="1" branch="false"/>
            <line number="3" hits="1" branch="true" condition-coverage="50% (1/2)"/>
            <line number="4" hits="0" branch="false"/>
            <line number="6" hits="1" branch="false"/>
          </lines>
        </class>
      </classes>
    </package>
  </packages>
</coverage>
